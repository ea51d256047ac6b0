"""The beta law with mean `level` and a `precision`."""

import math

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log, log1p
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, any_lane, spread, sqrt, where
from twopart.compiled.rows import row_kernel
from twopart.families.arrays import elementwise
from twopart.families.body import Body, Moments
from twopart.families.gates import ZeroInflated, ZeroOneInflated, alone_and_with
from twopart.families.incomplete import log_beta_tails
from twopart.families.intervals import interval_kernel
from twopart.families.inversion import (
    LEAST_SHAPE,
    MOST_SHAPE,
    MOST_STEPS,
    MOST_TERMS,
    halley_step,
    solved,
)
from twopart.families.parts import dispersion, proportion_level
from twopart.families.pieces import Array
from twopart.families.special import (
    HALF_LOG_TAU,
    larger,
    logistic,
    prepare_shape,
    rough_normal_quantile,
    smaller,
    stirling,
)


@row_kernel(prepare_shape)
def _row(log_y: Lanes, log_rest: Lanes, predictor: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    precision, log_precision, remainder, remainder_slope = prepared
    p, q, log_p, log_q = logistic(predictor)
    a, b = precision * p, precision * q
    of_a, a_slope = stirling(a, log_precision + log_p)
    of_b, b_slope = stirling(b, log_precision + log_q)
    above, below = log_y - log_p, log_rest - log_q
    fit = a * above + b * below
    return (
        0.5 * (log_precision + log_p + log_q) + remainder - of_a - of_b + fit,
        (0.5 - a_slope) * q - (0.5 - b_slope) * p + a * q * (above - below),
        0.5 + remainder_slope - a_slope - b_slope + fit,
    )


@inline
def _log_gamma(x: Lanes) -> Lanes:
    log_x = log(x)
    return (x - 0.5) * log_x - x + HALF_LOG_TAU + stirling(x, log_x)[0]


@elementwise
def _quantile(lower: Lanes, upper: Lanes, first: Lanes, second: Lanes) -> Lanes:
    """By solving for logit x with a power series, from the end that x is nearer to."""
    log_lower, log_upper, log_first, log_second = log(lower), log(upper), log(first), log(second)
    log_beta = _log_gamma(first) + _log_gamma(second) - _log_gamma(first + second)
    least = (log_lower + log_first + log_beta) / first
    most = -(log_upper + log_second + log_beta) / second
    width = sqrt(1.0 / first + 1.0 / second)
    guess = log_first - log_second + rough_normal_quantile(log_lower, log_upper) * width
    guess = smaller(larger(guess, least), most)
    flip = guess > 0.0
    a, b = where(flip, second, first), where(flip, first, second)
    floor, ceiling = where(flip, -most, least), where(flip, -least, most)
    point, root = -abs(guess), spread(math.nan)
    for _step in range(MOST_STEPS):
        x, _, log_x, log_rest = logistic(point)
        term, series = spread(1.0), spread(1.0)
        for n in range(MOST_TERMS):
            term *= x * (a + b + n) / (a + (n + 1))
            series += term
            if not any_lane(term > 1e-16 * series):
                break
        miss = a * (log_x - floor) + b * log_rest + log(series)
        step, close = halley_step(miss, a / series, a - (a + b) * x)
        point = smaller(larger(point - step, floor), smaller(ceiling, 3.0))
        root = where(root == root, root, where(close & (term <= 1e-16 * series), point, math.nan))
        if not any_lane(where(root == root, 0.0, 1.0) > 0.0):
            break
    return logistic(where(flip, -root, root))[0]


def _scipy_quantile(lower: Array, upper: Array, a: Array, b: Array) -> Array:
    result = np.empty_like(lower)
    low = lower < upper
    result[low] = special.betaincinv(a[low], b[low], lower[low])
    result[~low] = special.betainccinv(a[~low], b[~low], upper[~low])
    return result


def _log_tails(
    y: Lanes, _: Lanes, predictor: Lanes, log_precision: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    precision, (p, q, _log_p, _log_q) = exp(log_precision), logistic(predictor)
    return log_beta_tails(precision * p, precision * q, log(y), log1p(-y))


class BetaBody(Body):
    name = "beta"
    parts = (proportion_level(), dispersion("precision"))
    sufficient = ("log y", "log(1 − y)")
    upper = 1.0
    kernel = _row
    interval_kernel = interval_kernel(_log_tails)
    poolable = True
    information_power = 0.7

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return np.log(y), np.log1p(-y)

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return -np.log(y) - np.log1p(-y) - HALF_LOG_TAU

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        return max((1 / moments.mean - 1) / moments.relative_variance - 1, 1.0)

    @staticmethod
    def twins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = np.exp(2 * first)
        mean = (1 + product - np.exp(2 * second)) / 2
        larger = mean + np.sqrt(np.maximum(mean**2 - product, 0))
        return np.array([product / larger, np.minimum(larger, np.nextafter(1, 0))])

    @property
    def _shapes(self) -> tuple[Array, Array]:
        shares = self.level, self.settings["level"].complement
        return tuple(np.maximum(share * self.dispersion, 1e-300) for share in shares)

    def cdf(self, y: Array) -> Array:
        return special.betainc(*self._shapes, y)

    def sf(self, y: Array) -> Array:
        return np.where(y >= 1, 0.0, np.exp(self.log_between(np.where(y >= 1, 0.5, y), np.inf)))

    def ppf(self, lower: Array, upper: Array) -> Array:
        a, b = self._shapes
        suits = (np.minimum(a, b) > LEAST_SHAPE) & (a + b < MOST_SHAPE)
        suits = suits & (np.minimum(lower, upper) > 1e-4)
        inside = solved(_quantile, suits, _scipy_quantile, lower, upper, a, b)
        return np.clip(inside, np.finfo(float).tiny, np.nextafter(1.0, 0.0))

    def var(self) -> Array:
        return self.level * self.settings["level"].complement / (1.0 + self.dispersion)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.beta(*self._shapes, shape)


FAMILIES = alone_and_with(BetaBody, ZeroInflated, ZeroOneInflated)
