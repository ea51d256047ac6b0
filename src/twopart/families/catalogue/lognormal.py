"""log y is normal, with median `level` and standard deviation `sigma`."""

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes
from twopart.compiled.rows import row_kernel
from twopart.families.body import Body, Moments
from twopart.families.gates import Hurdle, alone_and_with
from twopart.families.intervals import interval_kernel
from twopart.families.parts import dispersion, positive_level
from twopart.families.pieces import Array
from twopart.families.special import HALF_LOG_TAU, normal_chances


@inline
def _prepare(log_sigma: Lanes) -> tuple[Lanes, Lanes]:
    return log_sigma, exp(-log_sigma)


@row_kernel(_prepare)
def _row(log_y: Lanes, count: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    log_sigma, inverse_sigma = prepared
    z = (log_y - log_level) * inverse_sigma
    return -0.5 * z * z - count * log_sigma, z * inverse_sigma, z * z - count


def _log_tails(
    y: Lanes, _: Lanes, log_level: Lanes, log_sigma: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    return normal_chances((log(y) - log_level) * exp(-log_sigma))[:2]


class LognormalBody(Body):
    name = "lognormal"
    parts = (positive_level("median"), dispersion("sigma"))
    scales_with_level = True
    sufficient = ("log y", "(log y)²")
    kernel = _row
    interval_kernel = interval_kernel(_log_tails)
    gaussian = True
    information_power = -2.0

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return np.log(y), 1.0

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return -np.log(y) - HALF_LOG_TAU

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        return moments.log_variance**0.5

    @staticmethod
    def twins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        sd = np.sqrt(np.maximum(second - first**2, 0))
        return np.exp([first - sd, first + sd])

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


FAMILIES = alone_and_with(LognormalBody, Hurdle)
