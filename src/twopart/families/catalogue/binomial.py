"""The binomial law: the number of successes in some `trials`, each with the chance `level`."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from twopart.compiled.elementary import log
from twopart.compiled.lanes import Lanes, spread, where
from twopart.compiled.rows import row_kernel
from twopart.families.body import DISPERSION_UNIT, Seen, mean_and_variance
from twopart.families.counts import CountBody, first_event, stirling_remainder
from twopart.families.gates import Hurdle, ZeroInflated, alone_and_with
from twopart.families.incomplete import log_beta_tails
from twopart.families.intervals import interval_kernel
from twopart.families.links import Link
from twopart.families.parts import Scale, proportion_level
from twopart.families.pieces import Array
from twopart.families.special import log_any, logistic

_NEARLY_BINOMIAL = 4.0  # a precision, over the trials: it adds a quarter to the variance


@row_kernel()
def _row(y: Lanes, trials: Lanes, predictor: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    p, q, log_p, log_q = logistic(predictor)
    return y * log_p + (trials - y) * log_q, y * q - (trials - y) * p, spread(0.0)


@row_kernel()
def _truncated(y: Lanes, trials: Lanes, predictor: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    p, q, log_p, log_q = logistic(predictor)
    log_positive, pull = log_any(-trials * log_q, log(trials) + log_p)
    value = y * log_p + (trials - y) * log_q - log_positive
    by_rate = where(p < 1e-290, 1.0, -p / log_q)  # the derivative of log(−log q)
    return value, y * q - (trials - y) * p - pull * by_rate, spread(0.0)


def _log_tails(
    y: Lanes, trials: Lanes, predictor: Lanes, _: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    _p, _q, log_p, log_q = logistic(predictor)
    return log_beta_tails(trials - y, y + 1.0, log_q, log_p)


class OutOfTrials(CountBody):
    """What the binomial and the beta-binomial law share."""

    has_trials = True

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return y, trials

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        """The logarithm of the binomial coefficient."""
        rest = np.maximum(trials - y, 1)
        main = -y * np.log(y / trials) - rest * np.log1p(-np.minimum(y / trials, 1 - 1e-16))
        remainders = stirling_remainder(trials) - stirling_remainder(y) - stirling_remainder(rest)
        return np.where(y == trials, 0.0, main + remainders)

    @classmethod
    def scales(cls, link: Link, seen: Seen) -> dict[str, Scale]:
        """The level's unit follows the rows' logits, and the precision their excess spread."""
        assert seen.trials is not None
        y, trials, weights = np.minimum(seen.y, seen.trials), seen.trials, seen.weights
        share = (y @ weights + 0.5) / (trials @ weights + 1)
        logits = link.apply((y + 0.5) / (trials + 1)) - seen.offset
        unit = max(1.0, math.sqrt(mean_and_variance(logits, weights)[1]))
        variance = mean_and_variance(y / trials, weights)[1] / (share * (1 - share))
        by_chance = float(np.average(1 / trials, weights=weights))
        excess = max(variance - by_chance, by_chance / 10) / max(1 - by_chance, 1e-9)
        # Terms may explain any of that excess. So the precision lies from this least value to one
        # at which the law is nearly binomial, and its prior spans both.
        least = math.log(max(1 / excess - 1, 1.0))
        most = max(least, math.log(_NEARLY_BINOMIAL / by_chance))
        centre, middle = float(link.apply(share)), (least + most) / 2
        width = max(DISPERSION_UNIT, (most - least) / 5)
        return {"level": Scale(centre, unit, centre), "dispersion": Scale(middle, width, middle)}

    @cached_property
    def level(self) -> Array:
        # A level that has underflowed still has a law given y > 0.
        return np.maximum(self.settings["level"].value, 1e-200)

    @cached_property
    def failure(self) -> Array:
        return np.maximum(self.settings["level"].complement, 1e-300)

    @property
    def mean_with_zeros(self) -> Array:
        return self.trials * self.level

    @property
    def inflation(self) -> Array:
        """The variance, over that of the binomial law."""
        return 1.0

    def rough_ppf(self, lower: Array) -> Array:
        """From the normal law with the same mean and variance."""
        q = np.minimum(self.p_zero + lower * self.p_positive, 1 - 1e-16)
        sd = np.sqrt(self.mean_with_zeros * self.failure * self.inflation)
        return np.clip(self.mean_with_zeros + sd * special.ndtri(q), 1, self.trials)

    def var(self) -> Array:
        positive = self.mean()
        return np.maximum(positive * (self.failure * self.inflation - positive * self.p_zero), 0)


class BinomialBody(OutOfTrials):
    name = "binomial"
    parts = (proportion_level("mean proportion"),)
    kernel = _row
    truncated_kernel = _truncated
    interval_kernel = interval_kernel(_log_tails, gives_zeros=True)
    poolable = True

    @cached_property
    def _rate(self) -> Array:
        """−log of the chance of one failure."""
        return np.where(self.level < 0.5, -np.log1p(-self.level), -np.log(self.failure))

    @property
    def zero_rate(self) -> Array:
        return self.trials * self._rate

    def plain_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        left = np.maximum(self.trials - y, 1)
        if upper:
            return np.where(y >= self.trials, 0.0, special.betainc(y + 1, left, self.level))
        return np.where(y >= self.trials, 1.0, special.betainc(left, y + 1, self.failure))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The trial of the first success, given that there is one; and then the others."""
        first = np.floor(first_event(rng, self.p_positive, shape) / self._rate) + 1
        left = np.nan_to_num(np.maximum(self.trials - first, 0)).astype(np.int64)
        return 1.0 + rng.binomial(left, np.nan_to_num(self.level))


FAMILIES = alone_and_with(BinomialBody, Hurdle, ZeroInflated)
