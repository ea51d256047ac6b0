"""Inverting a cdf numerically: by Halley's method inside a kernel, or by Newton's outside one."""

from collections.abc import Callable

import numpy as np

from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, Mask
from twopart.families.body import Body
from twopart.families.links import picked
from twopart.families.pieces import Array
from twopart.families.special import larger, smaller

MOST_STEPS = 12
MOST_TERMS = 2000
_MOST_NEWTON_STEPS = 100
_LOG_RANGE = -708.0, 708.0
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


def quantile_by_newton(body: Body, lower: Array, upper: Array, guess: Array) -> np.ndarray:
    """For any continuous body with a `log_density`: Newton's method on the log of the smaller tail.

    It works in log y. A step that would leave what is known to hold the answer halves that instead.
    """
    wanted = np.broadcast_to((lower > 0) & (upper > 0) & ~np.isnan(guess), np.shape(guess))
    result = np.where(np.isnan(guess), np.nan, 0.0)
    law, lower, upper = body.at(wanted), picked(lower, wanted), picked(upper, wanted)
    low, target = lower < upper, np.log(np.minimum(lower, upper))
    point = np.clip(np.log(picked(guess, wanted)), *_LOG_RANGE)
    least, most = (np.full(len(point), end) for end in _LOG_RANGE)
    live = np.ones(len(point), dtype=bool)
    for attempt in range(_MOST_NEWTON_STEPS):
        own, here, from_below = law.at(live), point[live], low[live]
        y = np.exp(here)
        tail = own.log_between(np.where(from_below, 0, y), np.where(from_below, y, np.inf))
        tail -= np.log(own.p_positive)
        miss = np.where(from_below, 1, -1) * (tail - target[live])
        least[live], most[live] = np.where(miss < 0, [here, most[live]], [least[live], here])
        reach = 2.0**attempt
        step = np.clip(miss / np.exp(own.log_density(y) + here - tail), -reach, reach)
        inside = (here - step >= least[live]) & (here - step <= most[live])
        middle = np.clip((least[live] + most[live]) / 2, here - reach, here + reach)
        point[live] = np.where(inside, here - step, middle)
        # The error after a step is about the square of the one before it.
        close = inside & (np.abs(miss) < 1e-6) & (np.abs(step) < 1e-6)
        live[live] = ~close & (most[live] - least[live] > 1e-12)
        if not live.any():
            break
    result[wanted] = np.exp(point)
    return result
