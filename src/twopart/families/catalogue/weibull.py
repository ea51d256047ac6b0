"""The Weibull law with median `level` and a `shape`."""

import math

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
from twopart.families.special import log_any

_LOG2 = math.log(2.0)


@inline
def _prepare(log_shape: Lanes) -> tuple[Lanes, Lanes]:
    return log_shape, exp(log_shape)


@row_kernel(_prepare)
def _row(log_y: Lanes, _: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    log_shape, shape = prepared
    z = shape * (log_y - log_level)
    hazard = _LOG2 * exp(z)
    return log_shape + z - hazard, shape * (hazard - 1.0), 1.0 + z * (1.0 - hazard)


def _log_tails(
    y: Lanes, _: Lanes, log_level: Lanes, log_shape: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    log_hazard = math.log(_LOG2) + exp(log_shape) * (log(y) - log_level)
    hazard = exp(log_hazard)
    return log_any(hazard, log_hazard)[0], -hazard


class WeibullBody(Body):
    name = "weibull"
    parts = (positive_level("median"), dispersion("shape"))
    scales_with_level = True
    kernel = _row
    interval_kernel = interval_kernel(_log_tails)
    information_power = 2.0

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return np.log(y), 0.0

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return math.log(_LOG2) - np.log(y)

    @staticmethod
    def rough_dispersion(moments: Moments) -> float:
        return math.pi / math.sqrt(6 * moments.log_variance)

    def _hazard(self, y: Array) -> Array:
        return _LOG2 * np.exp(self.dispersion * (np.log(y) - self.log_level))

    def _at_hazard(self, hazard: Array) -> Array:
        return np.exp(self.log_level + np.log(hazard / _LOG2) / self.dispersion)

    def cdf(self, y: Array) -> Array:
        return -np.expm1(-self._hazard(y))

    def sf(self, y: Array) -> Array:
        return np.exp(-self._hazard(y))

    def ppf(self, lower: Array, upper: Array) -> Array:
        return self._at_hazard(np.where(lower < upper, -np.log1p(-lower), -np.log(upper)))

    def _log_moment(self, order: int) -> Array:
        """Of y over its median."""
        power = order / self.dispersion
        return special.gammaln(1.0 + power) - power * math.log(_LOG2)

    def mean(self) -> Array:
        return np.exp(self.log_level + self._log_moment(1))

    def var(self) -> Array:
        x = 1.0 / self.dispersion
        series = x * x * (special.zeta(2) - 2 * special.zeta(3) * x)
        excess = np.where(x < 1e-4, series, self._log_moment(2) - 2 * self._log_moment(1))
        return np.exp(2 * self.log_level + self._log_moment(2)) * -np.expm1(-excess)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._at_hazard(rng.standard_exponential(shape))


FAMILIES = alone_and_with(WeibullBody, Hurdle)
