"""Comparing models by how well they predict rows that they have not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from twopart.api import Fit, Model
from twopart.checking.jobs import Failure, failure_note, run_many, seeds_for
from twopart.checking.loo import log_mean_exp, loo, sum_and_error
from twopart.columns.places import places_in
from twopart.design import read_rows
from twopart.errors import DataError, ModelError, checked_count, checked_seed, printable, warn
from twopart.fitting import Problem
from twopart.limits import refuse_matrix
from twopart.results.averages import as_list
from twopart.results.batches import map_blocks
from twopart.results.estimate import flagged
from twopart.results.quantities import Quantity, resolve
from twopart.tables import Source, combined_levels, complete_rows, ordered_levels
from twopart.tables.text import number

_BLOCKS_PER_FOLD = 5


def _refuse_unlike(fits: Mapping[str, Fit]) -> None:
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise ModelError('compare takes fits by name: tp.compare({"gamma": fit, "other": other}).')
    (first, base), *others = fits.items()
    for name, fit in others:
        if not fit.observed.same_as(base.observed):
            raise ModelError(
                f"{first!r} ({base.n_rows:,} rows) and {name!r} ({fit.n_rows:,} rows) were not "
                "fitted to the same rows and outcome. Drop incomplete rows, give both the same "
                "censoring, and fit them again."
            )
        spikes = {each.family.gate.gives_ones for each in (base, fit)}
        if base.family.body.discrete != fit.family.body.discrete or (
            len(spikes) > 1 and (fit.observed.lower == 1).any()
        ):
            raise ModelError(
                f"{base.family.name} and {fit.family.name} cannot be compared: where one gives a "
                "probability, as for a count, the other gives a continuous density."
            )


def compare(fits: Mapping[str, Fit], **options: Any) -> pd.DataFrame:
    """Fits by their leave-one-out elpd, best first. `options` go to `Fit.loo`.

    A model is `clearly_worse` than the best if it trails by over 4 and over two standard errors.
    """
    _refuse_unlike(fits)
    scores = {name: loo(fit, **options) for name, fit in fits.items()}
    order = sorted(scores, key=lambda name: -scores[name].elpd)
    rows = []
    for rank, name in enumerate(order, 1):
        own = scores[name]
        gaps = scores[order[0]].pointwise - own.pointwise
        gap, error = sum_and_error(gaps, fits[name].weights, fits[name].frequencies)
        rows.append(
            {
                "rank": rank,
                "elpd": own.elpd,
                "se": own.se,
                "p_loo": own.p_loo,
                "elpd_diff": gap,
                "se_diff": error,
                "clearly_worse": gap > max(4, 2 * error),
                "refitted": int(own.refitted.sum()),
                "unreliable_rows": own.unreliable,
                "converged": fits[name].diagnostics.ok,
            }
        )
    failed = ", ".join(str(name) for name in order if fits[name].warning)
    table = pd.DataFrame(rows, pd.Index(order, name="model"))
    return flagged(table, f"These fits cannot be trusted: {failed}." if failed else None)


@dataclass(frozen=True, repr=False)
class CrossValidation:
    rmse: float
    elpd: float  # the held-out log score, on the outcome's own scale
    se: float
    predictions: pd.Series  # NaN for an incomplete row, and in a fold that failed
    folds: pd.DataFrame
    notes: tuple[str, ...]
    blocks: str = ""  # how the folds were made, if by place

    def __repr__(self) -> str:
        figures = (
            f"Cross-validation over {len(self.folds)} folds{self.blocks}: RMSE "
            f"{number(self.rmse)}, elpd {self.elpd:,.1f} (standard error {number(self.se)})."
        )
        return printable("\n".join([figures, *self.notes]))


def _fold(
    model: Model,
    frame: pd.DataFrame,
    held: np.ndarray,
    by: list[str],
    quantity: Quantity,
    point: str,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, bool]:
    fit, test = model.fit(Source.of_rows(frame[~held]), seed=seed, robust=False), frame[held]
    observed, predictor = fit.design.observations(test), fit.predictor(test)
    if predictor.has_unknown():
        raise DataError("A held-out combination of predictors does not occur in the other folds.")

    def scored(rows: slice) -> np.ndarray:
        law, own = predictor.law(rows), observed.take(rows)
        points = np.zeros(len(own)) if by else getattr(np, point)(quantity.of(law), axis=1)
        return np.array([points, log_mean_exp(own.log_likelihood(law))])

    points, scores = np.hstack(list(map_blocks(scored, len(test), predictor.draws)))
    if by:
        # A group's rows can have any totals, so its mean count is a proportion of each row's.
        scaled = observed.trials is not None and quantity.kind == "mean"
        means = fit.average("proportion" if scaled else quantity, by).table.set_index(by)[
            point.replace("median", "estimate")
        ]
        points = means.reindex(test.set_index(by).index).to_numpy()
        if np.isnan(points).any():
            raise DataError(f"A held-out {', '.join(by)} does not occur in the other folds.")
        points = points * observed.trials if scaled else points
    return points, scores, fit.diagnostics.ok


def _random_folds(
    weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pieces of rows, with their folds and weights: each occurrence of a row has its own fold."""
    if (weights == 1).all():
        return np.arange(len(weights)), rng.permutation(len(weights)) % count, weights
    occurrences = np.ceil(weights).astype(np.int64)
    refuse_matrix("these folds", len(weights), count)
    dealt = rng.multinomial(occurrences, np.full(count, 1 / count))
    rows, codes = np.nonzero(dealt)
    return rows, codes, dealt[rows, codes] * (weights / occurrences)[rows]


def _square_blocks(places: np.ndarray, folds: int, side: float | None) -> tuple[np.ndarray, float]:
    """Each row's square, and their side. By default, a few for each fold have rows in them."""

    def squares(side: float) -> np.ndarray:
        return np.unique(np.floor(places / side), axis=0, return_inverse=True)[1].ravel()

    if side is None:
        wanted = min(_BLOCKS_PER_FOLD * folds, len(np.unique(places, axis=0)))
        side = 1.001 * (places.max() or 1)
        while squares(side).max() + 1 < wanted:
            side *= 0.9
    elif not (isinstance(side, Real) and 0 < side < np.inf):
        raise ModelError(f"block_size is a positive number, the side of a square, not {side!r}.")
    if (count := squares(side).max() + 1) < folds:
        raise DataError(
            f"The rows lie in {count} squares of side {side:.3g}: too few for the folds."
        )
    return squares(side), side


def _dealt(units: np.ndarray, folds: int, seed: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's fold, with every unit kept whole; and the folds' names."""
    units = np.unique(units, return_inverse=True)[1]
    count = checked_count("folds", folds, units.max() + 1, least=2)
    codes = np.random.default_rng(seed).permutation(units.max() + 1)[units] % count
    return codes, list(range(1, count + 1))


def cross_validate(
    model: Model,
    data: Any,
    *,
    folds: int | str,
    space: Any = None,
    block_size: float | None = None,
    by: Any = None,
    quantity: str | Quantity | None = None,
    point: str = "mean",
    seed: int | None = None,
    n_jobs: int | None = None,
) -> CrossValidation:
    """`folds` is a number of random folds, or a column whose groups are left out in turn.

    With `space`, the two columns of coordinates, folds are made of squares with sides of
    `block_size`, so that a row is predicted without its near neighbours.

    A prediction is the quantity's posterior mean: for the row itself, or with `by` averaged over
    the fitted rows of the row's group. The quantity is the mean; with `by` and a lognormal body,
    the median. Each fold learns its own transforms and default priors. `point="median"` takes
    the posterior median, for priors so vague that the posterior mean does not exist.
    """
    if point not in ("mean", "median"):
        raise ModelError(f"point is 'mean' or 'median', and not {point!r}.")
    seed, by, source = checked_seed(seed), as_list(by), model.source_for(data)
    model, extra = model.written_out(source), [*by, *([folds] if isinstance(folds, str) else [])]
    space, blocks = as_list(space), ""
    if (space and isinstance(folds, str)) or (block_size is not None and not space):
        raise ModelError('Spatial blocks take a number of folds, and space=["X", "Y"].')
    whole, _ = read_rows(model, source, extra=[*extra, *space])
    kept = complete_rows(whole)[0]
    problem = Problem.from_data(model, Source.of_rows(kept))
    places = np.flatnonzero(whole.notna().all(axis=1))[model.outcome.counted(kept)]
    observed = problem.observed
    counts = observed.weights if model.weights else np.ones(len(observed))
    if isinstance(folds, str):
        codes, names = ordered_levels(whole[folds].iloc[places])
        checked_count(f"The number of groups in {folds}", len(names), 10_000, least=2)
    elif space:
        checked_count("folds", folds, len(places), least=2)
        squares, side = _square_blocks(places_in(whole.iloc[places], space), folds, block_size)
        codes, names = _dealt(squares, folds, seed)
        blocks = f" of {squares.max() + 1} squares with sides of {number(side)}"
    elif model.survey.cluster:  # a cluster's other rows would give its own away
        clusters = combined_levels(kept, model.survey.labels)[0][model.outcome.counted(kept)]
        codes, names = _dealt(clusters, folds, seed)
    else:
        count = checked_count("folds", folds, int(np.ceil(counts).sum()), least=2)
        pieces, codes, counts = _random_folds(counts, count, np.random.default_rng(seed))
        used, codes = np.unique(codes, return_inverse=True)
        names, places, observed = (used + 1).tolist(), places[pieces], observed.take(pieces)
    frame = whole.iloc[places].assign(**{model.weights: counts} if model.weights else {})
    weights = counts if model.weights else observed.weights
    typical = "median" if by and model.family.body.name == "lognormal" else "mean"
    asked = resolve(quantity or typical, model.family)
    jobs = [
        (model, frame, codes == k, by, asked, point, own)
        for k, own in enumerate(seeds_for(seed, len(names)))
    ]
    results = run_many(_fold, jobs, "Cross-validating", n_jobs)
    points, scores, rows = np.full(len(frame), np.nan), np.full(len(frame), np.nan), []
    for k, (name, result) in enumerate(zip(names, results, strict=True)):
        failed = isinstance(result, Failure)
        if not failed:
            points[codes == k], scores[codes == k] = result[:2]
        rows.append(
            {
                "fold": name,
                "rows": int((codes == k).sum()),
                "elpd": scores[codes == k] @ weights[codes == k],
                "converged": not failed and result[2],
                "failure": result.message if failed else "",
            }
        )
    table, done = pd.DataFrame(rows), ~np.isnan(points)
    notes = list(filter(None, [failure_note(results, "folds")]))
    if not done.any():
        raise DataError(notes[0])
    if shaky := (~table["converged"] & (table["failure"] == "")).sum():
        notes.append(f"{shaky} folds did not converge.")
    for note in notes:
        warn(note)
    with np.errstate(invalid="ignore"):
        totals = (np.bincount(places, each, len(whole)) for each in (points * weights, weights))
        predictions = np.divide(*totals)
    out_of = observed.trials if observed.trials is not None and asked.kind == "proportion" else 1
    misses = observed.misses(points * out_of) / out_of
    index = None if whole.index.name == "line" else whole.index
    return CrossValidation(
        float(np.sqrt(np.average(misses[done] ** 2, weights=weights[done]))),
        *sum_and_error(scores[done], weights[done], counts[done]),
        pd.Series(predictions, index, name="prediction"),
        table,
        tuple(notes),
        blocks,
    )
