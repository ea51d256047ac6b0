"""Tests on residuals whose law is known if the model is right.

Each is worked out in several posterior draws and averaged. In one draw a statistic has its
textbook law, so the average is, if anything, slow to raise an alarm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse, special

from twopart.families import Distribution


@dataclass(frozen=True)
class Residuals:
    """All (row, draw)."""

    p_zero: np.ndarray
    p_one: np.ndarray
    level: np.ndarray
    uniform: np.ndarray  # randomised quantile residuals, from 0 to 1
    within: np.ndarray  # the same, given that the body gave the outcome

    @classmethod
    def of(
        cls, law: Distribution, y: np.ndarray, discrete: bool, ones: bool, noise: np.ndarray
    ) -> "Residuals":
        y, noise, p_zero = y[:, None], noise[:, None], law.p_zero()
        p_one = law.p_one() if ones else np.zeros_like(p_zero)
        up_to = law.cdf(y)
        mass = law.pdf(y) if discrete else np.where(y == 0, p_zero, (y == 1) * p_one)
        uniform = up_to - noise * mass
        with np.errstate(all="ignore"):
            within = np.nan_to_num(
                np.clip((uniform - p_zero) / (1 - p_zero - p_one), 0, 1), nan=0.5
            )
        return cls(p_zero, p_one, law.part("level"), uniform, within)


def _chi_square(statistic: float, mean: float, variance: float) -> float:
    """The upper tail of the gamma law with this mean and variance."""
    if not mean > 0 < variance:
        return 1.0
    return float(special.gammaincc(mean**2 / variance, statistic * mean / variance))


def _group_sums(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`codes` has a column for each draw, or is the same in all."""
    if codes.ndim == 1:
        return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values
    draws, groups = values.shape[1], codes.max() + 1
    cells = codes * draws + np.arange(draws)
    return np.bincount(cells.ravel(), values.ravel(), groups * draws).reshape(groups, draws)


def event_test(happened: np.ndarray, chance: np.ndarray) -> float:
    """Whether an event happens as often as predicted. The deviance holds up for rare ones."""
    count, seen, expected = len(chance), happened.sum(axis=0), chance.sum(axis=0)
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


def smooth_test(uniform: np.ndarray, orders: range, codes: np.ndarray | None = None) -> float:
    """Neyman's test of uniformity: order 1 is location, 2 spread, 3 skew and 4 the tails."""
    if len(uniform) < 3:
        return 1.0
    codes = np.zeros(len(uniform), dtype=int) if codes is None else codes
    sizes, statistic = np.bincount(codes), 0.0
    for order in orders:
        scores = legendre.Legendre.basis(order)(2 * uniform - 1) * np.sqrt(2 * order + 1)
        statistic += (
            (_group_sums(codes, scores) ** 2 / np.maximum(sizes, 1)[:, None]).sum(axis=0).mean()
        )
    freedom = len(orders) * int(np.count_nonzero(sizes))
    return _chi_square(statistic, freedom, 2 * freedom)
