"""Leave-one-out cross-validation: PSIS where it is reliable, and exact refits where it is not."""

from dataclasses import dataclass

import numpy as np

from twopart.checking.jobs import Failure, failure_note, run_many, seeds_for
from twopart.errors import ModelError, printable, warn
from twopart.fitting import Problem
from twopart.results import FitData
from twopart.results.batches import map_blocks
from twopart.tables.text import number

SMOOTH_ALL = 1000  # distinct rows; with more, those whose weights are nearly even are left alone
_EVEN = 4.0  # the largest weight over the mean
_DOUBTFUL = 0.5
_REFIT_WORK = 4e9  # rows × gradients over all the refits


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    top = values.max(axis=-1)
    with np.errstate(invalid="ignore"):
        result = top + np.log(np.exp(values - top[..., None]).mean(axis=-1))
    return np.where(np.isinf(top), top, result)


def sum_and_error(
    pointwise: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> tuple[float, float]:
    """Each row is `counts` observations, which together have its weight."""
    total = float(pointwise @ weights)
    return total, float(np.sqrt((pointwise - total / weights.sum()) ** 2 @ (weights**2 / counts)))


@dataclass(frozen=True, repr=False)
class Loo:
    elpd: float  # the expected log predictive density, on the outcome's own scale
    se: float
    p_loo: float
    pointwise: np.ndarray  # for one occurrence of each row
    pareto_k: np.ndarray  # NaN where the weights were too even to need smoothing
    refitted: np.ndarray
    unreliable: int  # rows with a high k that were not refitted
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        figures = (
            f"Leave-one-out elpd {self.elpd:,.1f} (standard error {number(self.se)}), p_loo "
            f"{self.p_loo:.1f}; {self.refitted.sum()} of {len(self.refitted):,} rows refitted."
        )
        return printable("\n".join([figures, *self.notes]))


def _left_out(problem: Problem, row: int, seed: int, shape: tuple[int, int]) -> tuple[float, bool]:
    """One occurrence of a row is left out. The columns and the priors stay as they were."""
    weights = problem.observed.weights.copy()
    weights[row] = max(weights[row] - 1, 0) if problem.model.weights else 0
    fit = problem.with_weights(weights).sample(seed, *shape)
    own = slice(row, row + 1)
    scores = problem.observed.take(own).log_likelihood(fit.predictor(fit.data).law(own))
    return float(log_mean_exp(scores)[0]), fit.diagnostics.ok


def _importance_sample(fit: FitData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's pattern, a row with each pattern, and for each: lpd, elpd and k."""
    from arviz_stats.base import array_stats

    predictor = fit.predictor(fit.data)
    patterns, rows = predictor.distinct(fit.observed.lower, fit.observed.upper)
    even = _EVEN if len(rows) > SMOOTH_ALL else 1.001

    def scored(block: slice) -> np.ndarray:
        scores = fit.observed.take(rows[block]).log_likelihood(predictor.law(rows[block]))
        least = scores.min(axis=1)
        with np.errstate(all="ignore"):
            ratios = np.exp(least[:, None] - scores)
            mean = ratios.mean(axis=1)
            result = np.array(
                [least + np.log(np.mean(1 / ratios, axis=1)), least - np.log(mean), mean * np.nan]
            )
        for k in np.flatnonzero(~(mean * even > 1) | ~np.isfinite(result[0])):
            result[0, k] = log_mean_exp(scores[k])
            try:
                # psislw negates its input, so it is given the log likelihood itself.
                log_weights, shape = array_stats.psislw(np.maximum(scores[k], -1e300))
            except ValueError:  # too few draws, or a tail of ties: nothing vouches for the row
                result[2, k] = np.inf
                continue
            result[1, k] = log_mean_exp(scores[k] + log_weights) + np.log(len(log_weights))
            result[2, k] = shape if np.isfinite(shape) else np.inf
        return result

    return patterns, rows, np.hstack(list(map_blocks(scored, len(rows), predictor.draws)))


def loo(fit: FitData, refit: bool | int | str = True, n_jobs: int | None = None) -> Loo:
    """`refit` is the most rows to refit, "all" for exact leave-one-out, or False for none.

    By default every row with a high Pareto k is refitted, if that takes under about a minute.
    """
    if not isinstance(fit, FitData) or fit.record is None:
        raise ModelError("Leave-one-out needs a fit to data.")
    gradients = fit.record.gradients
    fit = fit.unwidened()
    patterns, rows, (lpd, elpd, shapes) = _importance_sample(fit)
    limit = min(0.7, 1 - 1 / np.log10(max(int(np.prod(fit.shape)), 100)))
    high = np.flatnonzero(shapes > limit)
    worst_first, affordable = (
        np.argsort(-shapes),
        max(5, _REFIT_WORK / (fit.n_rows * gradients)),
    )
    if refit is True:
        # An estimate of k is noisy, so rows just under the limit are refitted too if that is cheap.
        counts = int((shapes > _DOUBTFUL).sum()), len(high), 0
        chosen = worst_first[: next(count for count in counts if count <= affordable)]
    else:
        chosen = worst_first[: len(rows) if refit == "all" else min(int(refit), len(high))]
    problem, seeds = Problem.of(fit), seeds_for(fit.seed, len(rows))
    jobs = [(problem, rows[k], seeds[k], fit.shape) for k in chosen]
    results, exact = run_many(_left_out, jobs, "Refitting", n_jobs), np.zeros(len(rows), dtype=bool)
    shaky = 0
    for k, result in zip(chosen, results, strict=True):
        if not isinstance(result, Failure):
            elpd[k], exact[k], shaky = result[0], True, shaky + (not result[1])
    unreliable = int(((shapes > limit) & ~exact)[patterns].sum())
    notes = [
        failure_note(results, "refits"),
        f"{shaky} refits did not converge." if shaky else None,
    ]
    if unreliable:
        notes.append(
            f"{unreliable:,} rows have a Pareto k above {limit:.2g} and were not refitted, so the "
            f"elpd is too hopeful. Use loo(refit={len(high)}), or tp.cross_validate."
        )
    for note in filter(None, notes):
        warn(note)
    total, error = sum_and_error(elpd[patterns], fit.weights, fit.frequencies)
    penalty = float(lpd[patterns] @ fit.weights) - total
    said = tuple(filter(None, [*notes, fit.warning]))
    return Loo(
        total, error, penalty, elpd[patterns], shapes[patterns], exact[patterns], unreliable, said
    )
