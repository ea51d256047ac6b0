"""The Poisson law with mean `level`."""

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log, log1p
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, any_lane, spread, where
from twopart.compiled.rows import row_kernel
from twopart.families.counts import MixedPoissonBody
from twopart.families.gates import Hurdle, ZeroInflated, alone_and_with
from twopart.families.incomplete import log_gamma_tails
from twopart.families.intervals import interval_kernel
from twopart.families.parts import positive_level
from twopart.families.pieces import Array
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


def _log_tails(y: Lanes, _: Lanes, log_level: Lanes, __: Lanes, ___: Lanes) -> tuple[Lanes, Lanes]:
    """The count is at most y if the wait for one more event is longer than the level."""
    shorter, longer = log_gamma_tails(y + 1.0, log1p(y), log_level)
    return longer, shorter


class PoissonBody(MixedPoissonBody):
    name = "poisson"
    parts = (positive_level(),)
    kernel = _row
    truncated_kernel = _truncated
    interval_kernel = interval_kernel(_log_tails, gives_zeros=True)
    poolable = True

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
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


FAMILIES = alone_and_with(PoissonBody, Hurdle, ZeroInflated)
