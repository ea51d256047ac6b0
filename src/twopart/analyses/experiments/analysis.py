"""From an experiment's table to its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twopart.analyses.conflicts import prior_conflicts
from twopart.analyses.experiments.basis import Basis, basis_of
from twopart.analyses.experiments.corrected import Corrected, Response
from twopart.analyses.experiments.effects import Effects, Setup, bounded_means
from twopart.analyses.experiments.events import open_table
from twopart.analyses.experiments.lift import as_lift_prior, lift_conflicts, with_lift_prior
from twopart.analyses.experiments.model import ModelData
from twopart.analyses.experiments.result import Experiment, Experiments
from twopart.analyses.experiments.roles import ModelOptions, Questions, Roles
from twopart.analyses.experiments.rows import Collected, Rows
from twopart.analyses.experiments.segments import Segments, estimate_segments, refuse_many_segments
from twopart.analyses.experiments.strata import check_allocation, stratify
from twopart.analyses.experiments.units import Units, summing
from twopart.analyses.experiments.whales import whale_warnings
from twopart.compiled.threads import serial_algebra
from twopart.errors import DataError, checked_seed, warn
from twopart.priors import Prior
from twopart.results.averages import as_list
from twopart.results.estimate import checked_interval
from twopart.tables import Source, label

_FEW_EVENTS = 10


class _NothingToCompare(DataError):
    """With several outcomes, the others are still analysed."""


def _refuse_unusable(setup: Setup, rows: Rows) -> None:
    units, roles = rows.units, setup.roles
    if units.sizes.min() < 2:
        arm, count = setup.arms[units.sizes.argmin()], "one" if units.sizes.min() else "no"
        word = "cluster" if roles.cluster else roles.row_word
        raise DataError(f"Arm {label(arm)} has {count} {word}; an interval needs more.")
    if not np.ptp(rows.y) and (rows.per is None or not rows.y[0]):
        raise _NothingToCompare(
            f"{setup.outcome!r} is {rows.y[0] + 0:g} for every {roles.row_word}, so there is "
            "nothing to compare."
        )
    if (
        rows.per is not None
        and not (totals := np.bincount(units.arm, units.weights * rows.per)).all()
    ):
        raise DataError(
            f"{roles.per!r} is 0 throughout arm {label(setup.arms[totals.argmin()])}, so that arm "
            "has no ratio."
        )


def _few_events(setup: Setup, rows: Rows) -> list[str]:
    units = rows.units
    events = np.array([units.count((units.arm == k) & (rows.y != 0)) for k in range(units.arms)])
    if events.min().round() >= _FEW_EVENTS or units.cluster is not None:
        return []
    arm, few = label(setup.arms[events.argmin()]), round(events.min())
    has = f"only {few}" if few else "no"
    return [f"Arm {arm} has {has} non-zero outcomes, so the intervals are rough."]


def _notes_on_columns(setup: Setup, rows: Rows) -> list[str]:
    roles, notes = setup.roles, []
    for name in roles.covariates:
        levels = rows.traits[name].nunique(dropna=False)
        if levels == 1:
            notes.append(f"{name} never varies, and was left out.")
        elif name not in rows.numbers and levels > max(20, rows.units.weights.sum() / 2):
            notes.append(f"{name} was read as a category with {levels:,} levels, too many to help.")
    if roles.unit and rows.y.all():
        notes.append(
            f"No {roles.unit} has a total of 0. If those who did nothing have no row, add one for "
            "each: without them, the arms cannot be compared."
        )
    return notes


def _cluster_totals(rows: Rows, basis: Basis, rng: np.random.Generator) -> np.ndarray | None:
    """Draws of the mean outcome and denominator per cluster, if clusters lie in one arm each and
    differ in size."""
    units = rows.units
    assert units.cluster is not None
    total, first = (
        summing(units.cluster, units.weights),
        np.unique(units.cluster, return_index=True)[1],
    )
    sizes = total.sum(axis=1)
    per = sizes if rows.per is None else total @ rows.per
    if (units.arm != units.arm[first][units.cluster]).any() or np.ptp(per) <= 1e-9 * per.max():
        return None
    stratum = np.full(len(first), units.strata)
    np.minimum.at(stratum, units.cluster, units.stratum)  # the one in which it began
    clusters = Units(units.arms, units.arm[first], np.ones(len(first)), None, stratum).take(
        np.arange(len(first))
    )
    kept = np.flatnonzero(clusters.comparable())
    if (clusters := clusters.take(kept)).sizes.min() < 2:
        return None
    # Covariates are averaged and not summed, since the treatment may change a cluster's rows.
    averages = summing(units.cluster, units.weights / sizes[units.cluster]) @ basis.base
    responses = [Response.of(each[kept], None, clusters.weights) for each in (total @ rows.y, per)]
    return Corrected(clusters, basis.of_rows(averages[kept]), responses).draws(rng)


def _per_unit(
    setup: Setup, rows: Rows, draws: np.ndarray | None
) -> tuple[Effects | None, Effects | None]:
    if draws is None:
        return None, None
    word, counted = setup.roles.assigned_word, setup.roles.per or "rows"
    return (
        Effects(setup, f"mean of {setup.outcome} per {word}", np.maximum(draws[0], rows.bounds[0])),
        Effects(setup, f"number of {counted} per {word}", np.maximum(draws[1], 0)),
    )


def _analyse(
    collected: Collected,
    setup: Setup,
    options: ModelOptions,
    source: Source,
    rng: np.random.Generator,
) -> Experiment:
    roles, questions = setup.roles, setup.questions
    _refuse_unusable(setup, collected.rows)
    refuse_many_segments(collected.rows, roles.by)
    strata = stratify(collected)
    sizes, mismatches = check_allocation(strata, questions.allocation, setup.arms)
    rows, units = strata.rows, strata.rows.units
    _refuse_unusable(setup, rows)

    basis = basis_of(rows, [name for name in roles.traits if name not in roles.strata])
    outcome = Response.of(rows.y, rows.per, units.weights)
    corrected = Corrected(units, basis, [outcome, Response.of(rows.y != 0, None, units.weights)])
    draws = corrected.draws(rng)
    means = bounded_means(draws, rows.bounds, rows.per is not None)
    totals = draws if roles.per else None
    per_unit = _per_unit(
        setup, rows, _cluster_totals(rows, basis, rng) if roles.cluster else totals
    )
    segments = Segments(setup, estimate_segments(rows, basis, roles.by, rng)) if roles.by else None

    notes = [*collected.notes, *collected.gap_notes(), *_notes_on_columns(setup, rows)]
    warnings = [*collected.warnings, *strata.warnings, *mismatches, *_few_events(setup, rows)]
    warnings += whale_warnings(setup, rows, corrected, outcome.guide)
    from_data = means[1:] - means[0]
    if questions.lift_prior:
        warnings += lift_conflicts(questions.lift_prior, means, list(map(label, setup.arms[1:])))
        means = with_lift_prior(questions.lift_prior, means, rng)
    result = Experiment(
        setup,
        setup.measure,
        means,
        rows,
        basis,
        np.clip(draws[-1], 0, 1),
        from_data,
        *per_unit,
        segments,
        sizes,
        tuple(notes),
        tuple(warnings),
        ModelData.of(collected, setup, options, strata.columns, source),
    )
    if options.given or questions.quantiles:  # whatever is wrong with those is said at once
        fit = result.fit
        result = replace(
            result, warnings=(*warnings, *(prior_conflicts(fit) if options.priors else ()))
        )
    for message in result.warnings:
        warn(f"{setup.outcome}: {message}" if setup.outcomes > 1 else message)
    return result


@serial_algebra()
def experiment(
    data: Any,
    *,
    outcome: str | Sequence[str],
    treatment: str,
    covariates: str | Sequence[str] = (),
    control: Any = None,
    strata: str | Sequence[str] | None = None,
    unit: str | None = None,
    per: str | None = None,
    cluster: str | None = None,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
    cap: float | None = None,
    interval: float = 0.95,
    allocation: Any = None,
    lift_prior: Any = None,
    threshold: float | None = None,
    quantiles: Sequence[float] = (),
    best: str = "highest",
    family: str | None = None,
    dispersion: str | None = None,
    priors: Mapping[str, Prior] | None = None,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> Any:
    """The effect of each arm against the control, from a frame, a file or a lazy frame.

    `unit` sums each unit's rows first; `cluster` keeps them apart, and names what was assigned.
    `per` makes the outcome a ratio of totals. Effects are taken within `strata`, and also given
    for each segment of `by`. `cap` winsorises at that quantile of the positive amounts. `weights`
    are frequencies. `threshold` and `quantiles` add to the printed answer. `family`, `dispersion`
    and `priors` are the model's, and leave the headline as it is.

    With a list of outcomes, the result holds an `Experiment` under each one's name.
    """
    outcomes, covariates, strata, by = (
        list(dict.fromkeys(as_list(each))) for each in (outcome, covariates, strata, by)
    )
    cluster = None if cluster == unit else cluster
    roles = Roles(outcomes, treatment, covariates, strata, by, unit, cluster, per, weights, cap)
    options = ModelOptions(family, dispersion, priors)
    questions = Questions(
        allocation,
        as_lift_prior(lift_prior),
        threshold,
        tuple(quantiles),
        best,
        checked_interval(interval),
        checked_seed(seed),
    )
    source = Source.of(data, sheet, encoding, blanks)
    table, results, notes = open_table(source, roles), {}, []
    for name in outcomes:
        collected = Collected(table.events(name, control), roles)
        setup = Setup(name, collected.events.arms, roles, questions, source.paths, len(outcomes))
        try:
            results[label(name)] = _analyse(
                collected, setup, options, source, np.random.default_rng(questions.seed)
            )
        except _NothingToCompare as error:
            notes.append(str(error))
    if not results:
        raise DataError(" ".join(notes))
    for note in notes:
        warn(note)
    return (
        Experiments(results, tuple(notes))
        if isinstance(outcome, list | tuple)
        else results[label(outcome)]
    )
