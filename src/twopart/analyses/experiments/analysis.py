"""From an experiment's table to its model and its corrected means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.conflicts import prior_conflicts
from twopart.analyses.experiments.arms import allocation_warning, order_arms
from twopart.analyses.experiments.corrected import Response, Units, corrected_means
from twopart.analyses.experiments.findings import Setup
from twopart.analyses.experiments.lift import as_lift_prior, lift_conflicts, with_lift_prior
from twopart.analyses.experiments.result import Experiment
from twopart.analyses.experiments.warehouse import WEIGHT, Cells, lazy_frame, summarise_lazily
from twopart.api import Fit, Model
from twopart.compiled.threads import serial_algebra
from twopart.design.outcomes import positive_weights
from twopart.errors import DataError, LimitError, ModelError, checked_seed, warn
from twopart.families import get_family, suggest_family
from twopart.formulas import quote
from twopart.priors import LogNormal, Prior
from twopart.results.averages import as_list
from twopart.tables import Source, complete_rows, label, ordered_levels

_MOST_MODELLED_CLUSTERS = 2000
_MOST_SEGMENTS = 200
_SAME_PRICE = 1e-5  # a relative spread that is only the rounding of an engine's sums


def _read(
    source: Source,
    outcome: str,
    labels: list[str],
    covariates: list[str],
    family: str | None,
    weights: str | None,
) -> Cells:
    roles = dict.fromkeys([outcome, *filter(None, [weights])], "number")
    roles |= dict.fromkeys(labels, "label")
    roles |= {name: "either" for name in covariates if name not in roles}
    frame, notes = source.read(roles, roles=roles, outcomes=[outcome])
    frame, dropped = complete_rows(frame)
    frame = positive_weights(frame, weights) if weights else frame
    y = frame[outcome].to_numpy(float)
    return Cells(frame, y, np.zeros(len(y)), family or suggest_family(y), notes + dropped)


def _has_spread(y: np.ndarray, weights: np.ndarray) -> bool:
    """Told from what a lazy frame's cells also have: their total weight and their spread."""
    return bool(weights.sum() > 2 and np.ptp(y) > _SAME_PRICE * y.max())


def _model(
    cells: Cells,
    setup: Setup,
    units: Units,
    terms: str,
    dispersion: str | None,
    priors: Any,
    weights: str | None,
) -> Model:
    family, name = get_family(cells.family), quote(setup.treatment)
    if not isinstance(priors, Mapping | None):
        raise ModelError('priors maps names to priors: {"level[arm]": tp.priors.Normal(0, 0.1)}.')
    given: dict[str, Prior] = {}
    for key, prior in (priors or {}).items():
        # level[treatment] stands for the coefficient of every arm.
        whole = (
            key.endswith(f"[{setup.treatment}]")
            and cells.frame[setup.treatment].dtype == "category"
        )
        keys = [f"{key[:-1]}[T.{label(each)}]]" for each in setup.arms[1:]] if whole else [key]
        given |= {each: prior for each in keys if not whole or each not in given}
    if family.dispersion_name and dispersion is None:
        y = cells.frame[setup.outcome].to_numpy(float)
        inside = (y > 0) & (y < family.body.upper)
        by_arm = (inside & (units.arm == k) for k in range(len(setup.arms)))
        varied = [_has_spread(y[rows], units.weights[rows]) for rows in by_arm]
        constant = {"dispersion", family.dispersion_name}
        dispersion = name if all(varied) and family.dispersion_name not in given else "1"
        if not any(varied) and not family.body.discrete and not constant & given.keys():
            given["dispersion"] = LogNormal(0, 1, lower=0.02, upper=500)  # as with a single price
    formula = f"{quote(setup.outcome)} ~ {terms}"
    return Model(formula, family=family.name, dispersion=dispersion, priors=given, weights=weights)


def _point_predictions(fit: Fit, setup: Setup) -> np.ndarray:
    """The mean and the chance of a positive outcome in a typical group: (quantity, row, arm)."""
    point = fit.at_median()
    predictors = [point.predictor(setup.assigned(fit.data, each), "typical") for each in setup.arms]
    if any(predictor.has_unknown() for predictor in predictors):
        raise DataError(
            f"The covariates determine {setup.treatment}, so their effects cannot be told apart. "
            "Covariates have to be measured before assignment; the unit of assignment is cluster=."
        )
    laws = [predictor.law(slice(None)) for predictor in predictors]
    return np.stack(
        [np.hstack([law.mean() for law in laws]), np.hstack([1 - law.p_zero() for law in laws])]
    )


@serial_algebra()
def experiment(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Sequence[str] = (),
    control: Any = None,
    family: str | None = None,
    cluster: str | None = None,
    by: str | None = None,
    weights: str | None = None,
    priors: Mapping[str, Prior] | None = None,
    lift_prior: Any = None,
    dispersion: str | None = None,
    allocation: Any = None,
    threshold: float | None = None,
    quantiles: Sequence[float] = (),
    best: str = "highest",
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> Experiment:
    """The effect of each arm against the control, from a frame, a file or a lazy frame.

    `cluster` names the unit of assignment, `by` a column of segments, and `weights` one of
    frequencies. `dispersion="1"` gives all arms one dispersion. `threshold` and `quantiles` add to
    the printed answer.
    """
    seed, lift_prior, covariates = (
        checked_seed(seed),
        as_lift_prior(lift_prior),
        as_list(covariates),
    )
    if best not in ("highest", "lowest"):
        raise ModelError(f"best is 'highest' or 'lowest', and not {best!r}.")
    if family and get_family(family).body.has_trials:
        raise ModelError(f"An experiment takes no totals, so it cannot use {family}.")
    labels = [treatment, *filter(None, [cluster, by])]
    if outcome in (*labels, *covariates) or treatment in (*labels[1:], *covariates):
        raise ModelError("The outcome and the treatment cannot also be covariates, or each other.")
    source = Source.of(data, sheet, encoding, blanks)
    if (lazy := lazy_frame(source)) is None:
        cells = _read(source, outcome, labels, covariates, family, weights)
    else:
        cells = summarise_lazily(lazy, outcome, labels, covariates, family, weights, blanks)
        weights = WEIGHT
    frame, notes = cells.frame, cells.notes
    arm, arms = order_arms(frame[treatment], control)
    if arms != [0, 1] or frame[treatment].dtype.kind not in "biuf":
        frame[treatment] = pd.Categorical.from_codes(arm, arms)
    clusters = ordered_levels(frame[cluster])[0] if cluster else None
    units = Units(arm, frame[weights].to_numpy(float) if weights else np.ones(len(arm)), clusters)
    sizes = np.array([units.count(arm == k) for k in range(len(arms))])
    if sizes.min() < 2:
        unit = "cluster" if cluster else "row"
        raise DataError(
            f"Arm {label(arms[sizes.argmin()])} has one {unit}; an interval needs more."
        )
    segments = ordered_levels(frame[by]) if by else None
    if segments and len(segments[1]) > _MOST_SEGMENTS:
        raise LimitError(f"{by!r} has over {_MOST_SEGMENTS} values. Cut it into a few segments.")

    used = [
        name for name in dict.fromkeys([*covariates, *as_list(by)]) if frame[name].nunique() > 1
    ]
    notes += [f"{name} never varies, and was left out." for name in covariates if name not in used]
    terms = [
        quote(treatment),
        *(f"C({quote(n)})" if n == by and n not in covariates else quote(n) for n in used),
    ]
    if clusters is not None and clusters.max() + 1 < units.weights.sum():
        if clusters.max() < _MOST_MODELLED_CLUSTERS:
            terms.append(f"(1 | {quote(str(cluster))})")
        else:
            notes.append(
                "With so many clusters, only the headline allows for them; the model does not."
            )
    setup = Setup(
        outcome,
        treatment,
        arms,
        used,
        cluster,
        by,
        family is None,
        lift_prior,
        threshold,
        tuple(quantiles),
        best,
    )
    fit = _model(cells, setup, units, " + ".join(terms), dispersion, priors, weights).fit(
        Source.of_rows(frame), seed=seed
    )
    fit.remember_source(source if lazy is None else Source.of_rows(frame))
    notes += fit.design.alias_notes()

    rng, draws = np.random.default_rng(seed), int(np.prod(fit.shape))
    predictions = _point_predictions(fit, setup)

    def corrected(rows: np.ndarray) -> np.ndarray:
        own = units.take(rows)
        if min(own.count(own.arm == k) for k in range(len(arms))) < 2:
            return np.full((2, len(arms), draws), np.nan)
        amounts = Response(cells.y[rows], predictions[0, rows], cells.variance[rows])
        return corrected_means(
            own, [amounts, Response(1.0 * (amounts.y > 0), predictions[1, rows])], draws, rng
        )

    means, taking_part = corrected(np.arange(len(arm)))
    warnings = [
        *filter(None, [allocation_warning(allocation, arms, sizes)]),
        *(prior_conflicts(fit) if priors else ()),
    ]
    events = np.array([units.count((arm == k) & (cells.y > 0)) for k in range(len(arms))])
    if events.min() < 10 and cluster is None:
        warnings.append(
            f"Arm {label(arms[events.argmin()])} has only {events.min():.0f} non-zero outcomes, "
            "so the intervals are rough."
        )
    if lift_prior:
        warnings += lift_conflicts(lift_prior, means, [label(each) for each in arms[1:]])
        means = with_lift_prior(lift_prior, means, rng)
    for message in warnings:
        warn(message)
    by_segment = None
    if segments:
        codes, names = segments
        by_segment = (
            names,
            np.array([corrected(np.flatnonzero(codes == k))[0] for k in range(len(names))]),
        )
    return Experiment(
        setup, fit, units, cells, means, taking_part, by_segment, tuple(notes), tuple(warnings)
    )
