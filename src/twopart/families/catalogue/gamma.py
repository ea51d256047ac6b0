"""The gamma law with mean `level` and a `shape`."""

import math

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log
from twopart.compiled.lanes import Lanes, any_lane, spread, sqrt, where
from twopart.compiled.rows import row_kernel
from twopart.families.arrays import elementwise
from twopart.families.body import Body, Moments
from twopart.families.gates import Hurdle, alone_and_with
from twopart.families.incomplete import gamma_series, log_gamma_tails
from twopart.families.intervals import interval_kernel
from twopart.families.inversion import (
    LEAST_SHAPE,
    MOST_SHAPE,
    MOST_STEPS,
    halley_step,
    solved,
)
from twopart.families.parts import dispersion, positive_level
from twopart.families.pieces import Array
from twopart.families.special import (
    HALF_LOG_TAU,
    LARGE,
    exp_excess,
    larger,
    prepare_shape,
    rough_normal_quantile,
    stirling,
)


@row_kernel(prepare_shape)
def _row(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    shape, log_shape, remainder, remainder_slope = prepared
    excess = y * exp(-log_level) - 1.0
    deviance = excess - (log_y - log_level)
    if any_lane(shape > LARGE):
        # The gap is the spread among pooled rows; for a single row it is rounding alone.
        gap = log(y) - log_y
        gap = where(abs(gap) <= 1e-15 * abs(log_y), 0.0, gap)
        deviance = where(shape > LARGE, exp_excess(log_y - log_level + gap) + gap, deviance)
    misfit = shape * deviance
    return 0.5 * log_shape - remainder - misfit, shape * excess, 0.5 - remainder_slope - misfit


@elementwise
def _quantile(lower: Lanes, upper: Lanes, shape: Lanes, _: Lanes) -> Lanes:
    """At scale 1, by solving for log x with the lower tail's power series."""
    log_lower, log_shape = log(lower), log(shape)
    log_factorial = (shape + 0.5) * log_shape - shape + HALF_LOG_TAU + stirling(shape, log_shape)[0]
    floor = (log_lower + log_factorial) / shape
    ninth = 1.0 / (9.0 * shape)
    cube_root = 1.0 - ninth + rough_normal_quantile(log_lower, log(upper)) * sqrt(ninth)
    point = larger(log_shape + 3.0 * log(larger(cube_root, 0.0)), floor)
    root = spread(math.nan)
    for _step in range(MOST_STEPS):
        x = exp(point)
        series = shape * gamma_series(shape, x)
        miss = shape * point - x - log_factorial + log(series) - log_lower
        step, close = halley_step(miss, shape / series, shape - x)
        point = larger(point - step, floor)
        root = where(root == root, root, where(close, point, math.nan))
        if not any_lane(where(root == root, 0.0, 1.0) > 0.0):
            break
    return exp(root)


def _scipy_quantile(lower: Array, upper: Array, shape: Array) -> Array:
    result = np.empty_like(lower)
    low = lower < upper
    result[low] = special.gammaincinv(shape[low], lower[low])
    result[~low] = special.gammainccinv(shape[~low], upper[~low])
    return result


def standard_quantile(lower: Array, upper: Array, shape: Array) -> Array:
    suits = (shape > LEAST_SHAPE) & (shape < MOST_SHAPE) & (upper > 1e-4)
    return solved(_quantile, suits, _scipy_quantile, lower, upper, shape)


def _log_tails(
    y: Lanes, _: Lanes, log_level: Lanes, log_shape: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    return log_gamma_tails(exp(log_shape), log_shape, log(y) - log_level + log_shape)


class GammaBody(Body):
    name = "gamma"
    parts = (positive_level(), dispersion("shape"))
    scales_with_level = True
    keeps_the_mean = True
    sufficient = ("y", "log y")
    kernel = _row
    interval_kernel = interval_kernel(_log_tails)
    poolable = True
    information_power = 1.0

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return y, np.log(y)

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return -np.log(y) - HALF_LOG_TAU

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        return 1 / moments.relative_variance

    @staticmethod
    def twins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = np.exp(2 * second)
        larger = first + np.sqrt(np.maximum(first**2 - product, 0))
        return np.array([product / larger, larger])

    def cdf(self, y: Array) -> Array:
        return special.gammainc(self.dispersion, y / self.level * self.dispersion)

    def sf(self, y: Array) -> Array:
        return special.gammaincc(self.dispersion, y / self.level * self.dispersion)

    def ppf(self, lower: Array, upper: Array) -> Array:
        return standard_quantile(lower, upper, self.dispersion) / self.dispersion * self.level

    def var(self) -> Array:
        return self.level**2 / self.dispersion

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_gamma(self.dispersion, shape) / self.dispersion * self.level


FAMILIES = alone_and_with(GammaBody, Hurdle)
