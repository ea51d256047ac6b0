"""What count bodies share: truncation at zero, quantiles, and draws that never need rejection."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from twopart.compiled.lanes import Lanes, any_lane, spread, where
from twopart.families.arrays import elementwise
from twopart.families.body import Body
from twopart.families.pieces import Array
from twopart.families.special import HALF_LOG_TAU

_MOST_TERMS = 4096
_TIE = 1e-11  # above the rounding of that many terms


@elementwise
def _summed_quantile(target: Lanes, first: Lanes, base: Lanes, growth: Lanes) -> Lanes:
    """Add up P(1) = first, P(y + 1) = P(y) · (base + growth · y) / (y + 1) to the target.

    NaN where the sum is too long, or lands too near the target to tell.
    """
    low, high = target * (1 - _TIE), target * (1 + _TIE)
    term, summed = first, first
    least, most = spread(1.0), spread(1.0)
    for y in range(1, _MOST_TERMS):
        short = summed < high
        if not any_lane(short):
            break
        least += where(summed < low, 1.0, 0.0)
        most += where(short, 1.0, 0.0)
        term *= (base + growth * y) * (1.0 / (y + 1))
        summed += term
    return where((summed >= high) & (least == most), least, math.nan)


def first_reaching(
    reached: Callable[[np.ndarray, np.ndarray], np.ndarray], guess: np.ndarray
) -> np.ndarray:
    """The smallest count ≥ 1 for which `reached(counts, mask)` holds: gallop, then bisect."""
    short, enough = np.zeros_like(guess), np.where(np.isnan(guess), np.nan, np.inf)
    probe = np.clip(np.round(guess), 1.0, 1e300)
    step = np.maximum(1.0, np.ceil(probe * 1e-15))
    while (live := (probe > short) & (probe < enough)).any():
        hit = np.zeros_like(live)
        hit[live] = reached(probe[live], live)
        short, enough = np.where(live & ~hit, probe, short), np.where(hit, probe, enough)
        middle = np.floor(0.5 * short + 0.5 * enough)
        probe = np.where(enough == np.inf, short + step, np.maximum(enough - step, middle))
        probe = np.where(short > 0, np.minimum(probe, middle), probe)
        step = step * 4.0
    return enough


def stirling_remainder(y: Array) -> Array:
    """log y! − (y log y − y), for y ≥ 1."""
    series = 0.5 * np.log(y) + HALF_LOG_TAU + (1 / 12 - (1 / 360 - 1 / 1260 / y**2) / y**2) / y
    return np.where(y < 100, special.gammaln(y + 1) - y * np.log(y) + y, series)


class CountBody(Body):
    """A law of whole numbers. `kernel` is the law with its zeros."""

    discrete = True
    gives_zeros = True

    @property
    @abstractmethod
    def zero_rate(self) -> Array:
        """−log P(0)."""

    @abstractmethod
    def plain_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        """P(Y > y) or P(Y ≤ y) before truncation, for whole y."""

    @abstractmethod
    def rough_ppf(self, lower: Array) -> Array:
        """Where the search for a quantile starts."""

    @cached_property
    def p_zero(self) -> Array:
        return np.exp(-self.zero_rate)

    @cached_property
    def p_positive(self) -> Array:
        return -np.expm1(-self.zero_rate)

    def tails(self, y: Array) -> tuple[np.ndarray, np.ndarray]:
        """`cdf` and `sf`, each with its own relative precision."""
        y = np.floor(y)
        above = np.array(self.sf(y))
        below = np.array(1.0 - above)
        if (redo := (below < 1e-3) & (y >= 1) & (self.p_zero < 0.5)).any():
            few = self.at(redo)
            plain = few.plain_tail(np.broadcast_to(y, redo.shape)[redo], upper=False)
            below[redo] = (plain - few.p_zero) / few.p_positive
        return below, above

    def cdf(self, y: Array) -> Array:
        return self.tails(y)[0]

    def sf(self, y: Array) -> Array:
        above = self.plain_tail(np.floor(y), upper=True) / self.p_positive
        return np.where(y < 1, 1.0, np.minimum(above, 1.0))

    def ppf(self, lower: Array, upper: Array) -> Array:
        """NaN where it is left undecided; `Distribution` then searches its own cdf."""
        return np.nan


def poisson_draws(rng: np.random.Generator, rate: Array, shape: tuple[int, ...]) -> Array:
    rate = np.clip(rate, 0.0, 1e300)
    # NumPy's sampler loses precision at huge rates, where the law is as good as normal.
    modest = rate < 1e10
    counts = rng.poisson(np.where(modest, rate, 0.0))
    if np.all(modest):
        return counts
    return np.where(modest, counts, np.round(rate + np.sqrt(rate) * rng.standard_normal(shape)))


def first_event(rng: np.random.Generator, p_positive: Array, shape: tuple[int, ...]) -> Array:
    """How much of a rate is used up by the first event, given that one came."""
    return -np.log1p(-rng.random(shape) * p_positive)


class MixedPoissonBody(CountBody):
    """A Poisson law whose rate may itself be drawn."""

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return -stirling_remainder(y)

    @cached_property
    def level(self) -> Array:
        # A level that has underflowed still has a law given y > 0.
        return np.clip(self.settings["level"].value, 1e-200, 1e300)

    @property
    @abstractmethod
    def overdispersion(self) -> Array:
        """The variance over the mean, less 1."""

    @abstractmethod
    def rate_after_first(self, rng: np.random.Generator, waited: np.ndarray) -> np.ndarray:
        """The expected number of further events, once the first has used up so much `zero_rate`."""

    def ppf(self, lower: Array, upper: Array) -> Array:
        base = self.level / (1.0 + self.overdispersion)
        growth = self.overdispersion / (1.0 + self.overdispersion)
        near = (self.zero_rate < 700) & (self.level < _MOST_TERMS) & (upper > 2 * _TIE)
        target, first = lower * self.p_positive, self.p_zero * base
        return np.where(
            near, _summed_quantile(near & (lower > 0), target, first, base, growth), np.nan
        )

    def rough_ppf(self, lower: Array) -> Array:
        """From the shifted gamma law with the same first three moments."""
        q, ratio = self.p_zero + lower * self.p_positive, 1.0 + self.overdispersion
        scale = ratio - 0.5
        shape = self.level * ratio / scale / scale
        return self.level + scale * (special.gammaincinv(shape, np.minimum(q, 1 - 1e-16)) - shape)

    def var(self) -> Array:
        return self.mean() * (1.0 + self.overdispersion) * self.sf(1.0)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        waited = first_event(rng, self.p_positive, shape)
        return 1.0 + poisson_draws(rng, self.rate_after_first(rng, waited), shape)
