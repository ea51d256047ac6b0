"""The Poisson law with mean `level`."""

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp
from twopart.compiled.lanes import Lanes, spread
from twopart.families.body import Array
from twopart.families.counts import CountBody
from twopart.families.rows import row_kernel
from twopart.families.special import log_any


@row_kernel()
def _row(y: Lanes, best: Lanes, log_level: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    level = exp(log_level)
    return y * log_level - level - best, y - level, spread(0.0)


@row_kernel()
def _truncated(y: Lanes, best: Lanes, log_level: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    level = exp(log_level)
    log_positive, slope = log_any(level, log_level)
    return y * log_level - log_positive - level - best, y - slope - level, spread(0.0)


class Poisson(CountBody):
    name = "poisson"
    kernel = _row
    truncated_kernel = _truncated
    poolable = True

    @staticmethod
    def statistics(y: Array) -> tuple[Array, Array]:
        return y, special.xlogy(y, y) - y

    @property
    def zero_rate(self) -> Array:
        return self.level

    @property
    def overdispersion(self) -> Array:
        return 0.0

    def plain_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        return (special.gammainc if upper else special.gammaincc)(y + 1.0, self.level)

    def rate_after_first(self, rng: np.random.Generator, waited: np.ndarray) -> np.ndarray:
        return self.level - waited
