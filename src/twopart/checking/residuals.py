"""Tests on residuals whose law is known if the model is right.

Each is worked out in several posterior draws and averaged. In one draw a statistic has its
textbook law, so the average is, if anything, slow to raise an alarm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse, special

from twopart.families import Distribution, Family, Observations


@dataclass(frozen=True)
class Residuals:
    """All (row, draw). In each draw, a censored row is wherever its random residual puts it."""

    p_zero: np.ndarray
    p_one: np.ndarray  # from the gate
    level: np.ndarray
    uniform: np.ndarray  # randomised quantile residuals, from 0 to 1
    within: np.ndarray  # the same, given that the body gave a positive outcome
    zero: np.ndarray
    one: np.ndarray

    @classmethod
    def of(
        cls, family: Family, law: Distribution, observed: Observations, noise: np.ndarray
    ) -> "Residuals":
        p_zero, uniform = law.p_zero(), observed.residuals(law, noise)
        p_one = law.p_one() if family.gate.gives_ones else np.zeros_like(p_zero)
        with np.errstate(all="ignore"):
            within = np.clip((uniform - p_zero) / (1 - p_zero - p_one), 0, 1)
        exact = ~observed.censored[:, None]
        zero = (observed.lower == 0)[:, None] & (exact | (uniform < p_zero))
        one = (observed.upper == 1)[:, None] & (exact | (uniform > 1 - p_one))
        one &= family.gate.gives_ones
        return cls(
            p_zero, p_one, law.part("level"), uniform, np.nan_to_num(within, nan=0.5), zero, one
        )

    @property
    def inside(self) -> np.ndarray:
        return ~self.zero & ~self.one


def _chi_square(statistic: float, mean: float, variance: float) -> float:
    """The upper tail of the gamma law with this mean and variance."""
    if not (mean > 0 and variance > 0):
        return 1.0
    return float(special.gammaincc(mean**2 / variance, statistic * mean / variance))


def _group_sums(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`codes` has a column for each draw, or is the same in all."""
    if codes.ndim == 1:
        return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values
    draws, groups = values.shape[1], codes.max() + 1
    cells = codes * draws + np.arange(draws)
    return np.bincount(cells.ravel(), values.ravel(), groups * draws).reshape(groups, draws)


def event_test(happened: np.ndarray, chance: np.ndarray, among: np.ndarray | None = None) -> float:
    """Whether an event happens as often as predicted. The deviance holds up for rare ones."""
    among = np.ones(happened.shape, dtype=bool) if among is None else among
    count, seen, expected = (each.sum(axis=0) for each in (among, happened & among, chance * among))
    with np.errstate(all="ignore"):
        deviance = special.rel_entr(seen, expected) + special.rel_entr(
            count - seen, count - expected
        )
    root = np.sign(seen - expected) * np.sqrt(2 * np.clip(deviance, 0, 1e6))
    return float(2 * special.ndtr(-abs(root.mean())))


def grouped_event_test(happened: np.ndarray, chance: np.ndarray, codes: np.ndarray) -> float:
    each = chance * (1 - chance)
    gap, variance = _group_sums(codes, happened - chance), _group_sums(codes, each)
    fourth = _group_sums(codes, each * (1 - 6 * each))
    # The added half keeps a group in which the event is all but certain from ruling the sum.
    weight = 1 / (variance + 0.5)
    moments = gap**2 * weight, variance * weight, (2 * variance**2 + fourth) * weight**2
    return _chi_square(*(float(each.sum(axis=0).mean()) for each in moments))


def smooth_test(
    uniform: np.ndarray, among: np.ndarray, orders: range, codes: np.ndarray | None = None
) -> float:
    """Neyman's test of uniformity: order 1 is location, 2 spread, 3 skew and 4 the tails."""
    rows = among.any(axis=1)
    if rows.sum() < 3:
        return 1.0
    codes = np.zeros(len(uniform), dtype=int) if codes is None else codes
    uniform, among, codes = uniform[rows], among[rows], codes[rows]
    sizes, statistic = _group_sums(codes, among), 0.0
    for order in orders:
        scores = legendre.Legendre.basis(order)(2 * uniform - 1) * np.sqrt(2 * order + 1)
        sums = _group_sums(codes, scores * among)
        statistic += (sums**2 / np.maximum(sizes, 1)).sum(axis=0).mean()
    freedom = len(orders) * np.count_nonzero(sizes, axis=0).mean()
    return _chi_square(statistic, freedom, 2 * freedom)
