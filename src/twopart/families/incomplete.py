"""The incomplete gamma and beta functions on lanes, as logarithms, so that far tails survive."""

import math

from twopart.compiled.elementary import exp, log
from twopart.compiled.kernel import helper
from twopart.compiled.lanes import Lanes, any_lane, spread, sqrt, where
from twopart.families.special import (
    HALF_LOG_TAU,
    both_tails,
    exp_excess,
    logistic,
    smaller,
    stirling,
)

# Near the middle of a law, the terms needed grow as the root of its shape. This serves up to 1e10.
_MOST_TERMS = 1_000_000
_SETTLED = 1e-15


@helper
def _gamma_series(shape: Lanes, x: Lanes) -> Lanes:
    term, series = spread(1.0), spread(1.0)
    for n in range(1, _MOST_TERMS, 2):
        odd = term * (x / (shape + n))
        term = odd * (x / (shape + (n + 1)))
        series += odd + term
        if not any_lane(term > 1e-17 * series):
            return series / shape
    return spread(math.nan)


@helper
def _gamma_fraction(shape: Lanes, x: Lanes) -> Lanes:
    """Legendre's continued fraction, by Lentz's method."""
    denominator = x + 1.0 - shape
    ahead, behind = spread(1e300), 1.0 / denominator
    fraction = behind
    for n in range(1, _MOST_TERMS):
        numerator = n * (shape - n)
        denominator += 2.0
        behind = 1.0 / (numerator * behind + denominator)
        ahead = denominator + numerator / ahead
        fraction *= ahead * behind
        if not any_lane(abs(ahead * behind - 1.0) > _SETTLED):
            return fraction
    return spread(math.nan)


@helper
def log_gamma_tails(shape: Lanes, log_shape: Lanes, log_x: Lanes) -> tuple[Lanes, Lanes]:
    """log P(X ≤ x) and log P(X > x), for a gamma law with scale 1."""
    log_x = smaller(log_x, 500.0)
    x = exp(log_x)
    # The density of log x.
    front = 0.5 * log_shape - HALF_LOG_TAU - stirling(shape, log_shape)[0]
    front -= shape * exp_excess(log_x - log_shape)
    # The series is much the quicker, and is used for as long as its complement keeps 12 digits.
    low = x < shape + 3.0 + 2.0 * sqrt(shape)
    factor = spread(1.0)
    if any_lane(low):
        factor = _gamma_series(shape, where(low, x, 0.0))
    if any_lane(where(low, 0.0, 1.0) > 0.0):
        factor = where(low, factor, _gamma_fraction(where(low, 1.0, shape), where(low, 9.0, x)))
    return both_tails(front + log(factor), low)


@helper
def _beta_fraction(a: Lanes, b: Lanes, x: Lanes) -> Lanes:
    """The usual continued fraction, by Lentz's method, an even and an odd term at a time."""
    ahead, behind = spread(1.0), 1.0 / (1.0 - (a + b) * x / (a + 1.0))
    fraction = behind
    for n in range(1, _MOST_TERMS):
        even = n * (b - n) * x / ((a + (2 * n - 1)) * (a + 2 * n))
        odd = -(a + n) * (a + b + n) * x / ((a + 2 * n) * (a + (2 * n + 1)))
        behind, ahead = 1.0 / (1.0 + even * behind), 1.0 + even / ahead
        change = ahead * behind
        behind, ahead = 1.0 / (1.0 + odd * behind), 1.0 + odd / ahead
        change *= ahead * behind
        fraction *= change
        if not any_lane(abs(change - 1.0) > _SETTLED * (1.0 + abs(behind))):
            return fraction / a
    return spread(math.nan)


@helper
def log_logit_density(a: Lanes, b: Lanes, log_x: Lanes, log_rest: Lanes) -> Lanes:
    """Of logit x, where x has a beta law. `log_rest` is log(1 − x)."""
    log_a, log_b = log(a), log(b)
    _, _, log_mean, log_other = logistic(log_a - log_b)
    remainders = stirling(a + b, log_a - log_mean)[0] - stirling(a, log_a)[0]
    remainders -= stirling(b, log_b)[0]
    misfit = a * (log_x - log_mean) + b * (log_rest - log_other)
    return 0.5 * (log_a + log_other) - HALF_LOG_TAU + remainders + misfit


@helper
def log_beta_tails(a: Lanes, b: Lanes, log_x: Lanes, log_rest: Lanes) -> tuple[Lanes, Lanes]:
    """log P(X ≤ x) and log P(X > x), for a beta law."""
    x, rest = exp(log_x), exp(log_rest)
    low = x * (b + 1.0) < rest * (a + 1.0)
    fraction = _beta_fraction(where(low, a, b), where(low, b, a), where(low, x, rest))
    return both_tails(log_logit_density(a, b, log_x, log_rest) + log(fraction), low)
