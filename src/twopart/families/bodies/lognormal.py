"""log y is normal, with median `level` and standard deviation `sigma`."""

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes
from twopart.families.body import Array, Body, Moments
from twopart.families.rows import row_kernel
from twopart.families.special import HALF_LOG_TAU


@inline
def _prepare(log_sigma: Lanes) -> tuple[Lanes, Lanes]:
    return log_sigma, exp(-log_sigma)


@row_kernel(_prepare)
def _row(log_y: Lanes, count: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    log_sigma, inverse_sigma = prepared
    z = (log_y - log_level) * inverse_sigma
    return -0.5 * z * z - count * log_sigma, z * inverse_sigma, z * z - count


class Lognormal(Body):
    name = "lognormal"
    level_meaning = "median"
    dispersion_name = "sigma"
    kernel = _row
    gaussian = True
    information_power = -2.0

    @staticmethod
    def statistics(y: Array) -> tuple[Array, Array]:
        return np.log(y), 1.0

    @staticmethod
    def outcome_term(y: Array) -> Array:
        return -np.log(y) - HALF_LOG_TAU

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        return moments.log_variance**0.5

    def cdf(self, y: Array) -> Array:
        return special.ndtr((np.log(y) - self.log_level) / self.dispersion)

    def sf(self, y: Array) -> Array:
        return special.ndtr((self.log_level - np.log(y)) / self.dispersion)

    def ppf(self, lower: Array, upper: Array) -> Array:
        z = np.copysign(special.ndtri(np.minimum(lower, upper)), lower - upper)
        return np.exp(self.log_level + self.dispersion * z)

    def mean(self) -> Array:
        return np.exp(self.log_level + 0.5 * self.dispersion**2)

    def var(self) -> Array:
        square = self.dispersion**2
        return np.exp(2.0 * (self.log_level + square)) * -np.expm1(-square)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.exp(self.log_level + self.dispersion * rng.standard_normal(shape))
