"""The incomplete gamma and beta functions on lanes, as logarithms, so that far tails survive."""

import math

from twopart.compiled.elementary import exp, log
from twopart.compiled.kernel import helper, inline
from twopart.compiled.lanes import Lanes, Mask, any_lane, spread, sqrt, where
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
def gamma_series(shape: Lanes, x: Lanes) -> Lanes:
    """The lower tail, over the density of log x."""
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


@inline
def log_gamma_front(shape: Lanes, log_shape: Lanes, log_x: Lanes) -> Lanes:
    """The log density of log x, for a gamma law with scale 1."""
    constant = 0.5 * log_shape - HALF_LOG_TAU - stirling(shape, log_shape)[0]
    return constant - shape * exp_excess(log_x - log_shape)


@helper
def gamma_tail_over_front(shape: Lanes, x: Lanes) -> tuple[Lanes, Mask]:
    """One of the tails over that density, and where it is the lower one."""
    # The series is much the quicker, and is used for as long as its complement keeps 12 digits.
    low = x < shape + 3.0 + 2.0 * sqrt(shape)
    factor = spread(1.0)
    if any_lane(low):
        factor = gamma_series(shape, where(low, x, 0.0))
    if any_lane(where(low, 0.0, 1.0) > 0.0):
        factor = where(low, factor, _gamma_fraction(where(low, 1.0, shape), where(low, 9.0, x)))
    return factor, low


@helper
def log_gamma_tails(shape: Lanes, log_shape: Lanes, log_x: Lanes) -> tuple[Lanes, Lanes]:
    """log P(X ≤ x) and log P(X > x), for a gamma law with scale 1."""
    log_x = smaller(log_x, 500.0)
    factor, low = gamma_tail_over_front(shape, exp(log_x))
    return both_tails(log_gamma_front(shape, log_shape, log_x) + log(factor), low)


@helper
def _beta_fraction(a: Lanes, b: Lanes, x: Lanes, rest: Lanes) -> Lanes:
    """Didonato and Morris's continued fraction, which keeps its digits where a is huge."""
    gap = a * rest - b * x + 1.0
    ahead = fraction = a / (a + 1.0) * gap
    behind = spread(0.0)
    for n in range(1, _MOST_TERMS):
        inverse = 1.0 / (a + (2 * n - 1))
        shared = n * (b - n) * x * inverse
        numerator = (a + (n - 1)) * inverse * ((a + b + (n - 1)) * x) * shared
        denominator = n + shared + (a + n) / (a + (2 * n + 1)) * (gap + n * (1.0 + rest))
        behind = 1.0 / (denominator + numerator * behind)
        ahead = denominator + numerator / ahead
        fraction *= ahead * behind
        if not any_lane(abs(ahead * behind - 1.0) > _SETTLED):
            return 1.0 / fraction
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
    near, far = where(low, x, rest), where(low, rest, x)
    fraction = _beta_fraction(where(low, a, b), where(low, b, a), near, far)
    return both_tails(log_logit_density(a, b, log_x, log_rest) + log(fraction), low)
