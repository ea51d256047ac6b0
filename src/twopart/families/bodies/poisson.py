"""The Poisson law with mean `level`."""

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, any_lane, spread, where
from twopart.families.body import Array
from twopart.families.counts import CountBody
from twopart.families.rows import row_kernel
from twopart.families.special import LARGE, exp_excess, log_any


@inline
def _plain(y: Lanes, best: Lanes, log_level: Lanes, level: Lanes) -> Lanes:
    """The log probability less its largest value over the level, which is `best`."""
    value = y * log_level - level - best
    if any_lane(y > LARGE):
        # Pooled rows are off by a constant in this form, which the sampler does not notice.
        value = where(y > LARGE, -y * exp_excess(log_level - log(y)), value)
    return value


@row_kernel()
def _row(y: Lanes, best: Lanes, log_level: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    level = exp(log_level)
    return _plain(y, best, log_level, level), y - level, spread(0.0)


@row_kernel()
def _truncated(y: Lanes, best: Lanes, log_level: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    level = exp(log_level)
    log_positive, slope = log_any(level, log_level)
    return _plain(y, best, log_level, level) - log_positive, y - slope - level, spread(0.0)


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
