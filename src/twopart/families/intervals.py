"""A body's compiled chance of an interval, from the logarithms of its two tails."""

import math
from collections.abc import Callable
from typing import Any

from twopart.compiled.kernel import helper
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, advance, any_lane, spread, store, where
from twopart.compiled.rows import VALUE, RowKernel, predictor, specialise, statistic
from twopart.families.special import log_complement, smaller

# (y, trials, and the body's predictors) to log P(Y ≤ y) and log P(Y > y).
Tails = Callable[[Lanes, Lanes, Lanes, Lanes, Lanes], tuple[Lanes, Lanes]]

# These stand for what `interval_kernel` puts in their place.
_log_tails: Any = None
_GIVES_ZEROS = False


def _between(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    """log P(above < Y ≤ up_to). The statistics are those two, the trials, and truncation."""
    harmless = 0.0 if _GIVES_ZEROS else 0.5  # for the lanes whose answer is known already
    for i in range(0, count, WIDTH):
        row, own = advance(data, i), advance(buffer, i)
        above, up_to, trials = statistic(row, 0), statistic(row, 1), statistic(row, 2)
        first, second, third = predictor(own, 0), predictor(own, 1), predictor(own, 2)

        below_start, past_start = spread(-math.inf), spread(0.0)
        needed = above > (-1.0 if _GIVES_ZEROS else 0.0)
        if any_lane(needed):
            low, high = _log_tails(where(needed, above, harmless), trials, first, second, third)
            below_start, past_start = where(needed, low, below_start), where(needed, high, 0.0)

        below_end, past_end = spread(0.0), spread(-math.inf)
        needed = up_to < math.inf
        if any_lane(needed):
            low, high = _log_tails(where(needed, up_to, harmless), trials, first, second, third)
            below_end, past_end = where(needed, low, 0.0), where(needed, high, past_end)

        # The smaller pair of tails keeps its digits when one is taken from the other.
        from_below = below_end < past_start
        whole = where(from_below, below_end, past_start)
        outside = where(from_below, below_start, past_end)
        value = whole + log_complement(smaller(outside - whole, 0.0))
        value = where(whole == -math.inf, whole, value)

        truncated = statistic(row, 3) > 0.0
        if any_lane(truncated):
            positive = _log_tails(spread(0.0), trials, first, second, third)[1]
            value = where(truncated, value - positive, value)
        store(own, VALUE, value)
    return 0.0


def interval_kernel(log_tails: Tails, gives_zeros: bool = False) -> RowKernel:
    """Only a body that gives zeros is asked for its tails at 0. The lower may leave those out."""
    function = specialise(_between, _log_tails=helper(log_tails), _GIVES_ZEROS=gives_zeros)
    return RowKernel(function, log_tails, has_modes=False, has_slopes=False)
