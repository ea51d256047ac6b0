"""Inverting a cdf by Halley's method, on a scale where the density is log-concave."""

from collections.abc import Callable

import numpy as np

from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, Mask
from twopart.families.body import Array
from twopart.families.links import picked
from twopart.families.special import larger, smaller

MOST_STEPS = 12
MOST_TERMS = 2000
# Outside these shapes a tail's series is too long, or its complement too coarse.
LEAST_SHAPE, MOST_SHAPE = 1e-3, 2e4


@inline
def halley_step(miss: Lanes, hazard: Lanes, score: Lanes) -> tuple[Lanes, Mask]:
    """What to take off the point, and whether that leaves an error under about 1e-11.

    `miss` is the log tail less its target, `hazard` its derivative, and `score` the derivative
    of the log density.
    """
    newton = miss / hazard
    bend = newton * (score - hazard)
    step = newton / smaller(larger(1.0 - 0.5 * bend, 0.5), 1e3)
    return step, abs(bend) + abs(newton) + abs(miss) < 4e-4


def solved(
    fast: Callable[..., np.ndarray],
    suits: Array,
    slow: Callable[..., np.ndarray],
    lower: Array,
    upper: Array,
    *shapes: Array,
) -> np.ndarray:
    """Quantiles from `fast`, or from `slow` where that does not suit or gives NaN."""
    wanted = (lower > 0) & (upper > 0)

    result = fast(wanted & suits, lower, upper, *shapes)
    if (left := np.isnan(result) | (wanted & ~suits)).any():
        result[left] = slow(*(picked(each, left) for each in (lower, upper, *shapes)))
    return result
