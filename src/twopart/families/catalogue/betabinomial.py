"""A binomial law whose chance is drawn from a beta law with mean `level` and a `precision`."""

import math
from functools import cached_property

import numpy as np

from twopart.compiled.elementary import exp, log, log1p
from twopart.compiled.kernel import helper, inline
from twopart.compiled.lanes import Lanes, any_lane, spread, sqrt, where
from twopart.compiled.rows import row_kernel
from twopart.families.arrays import elementwise
from twopart.families.body import DISPERSION_UNIT
from twopart.families.catalogue.binomial import OutOfTrials
from twopart.families.counts import first_reaching
from twopart.families.gates import Hurdle, ZeroInflated, alone_and_with
from twopart.families.incomplete import log_beta_tails, log_logit_density
from twopart.families.intervals import interval_kernel
from twopart.families.parts import DISPERSION_SD, Scale, dispersion, proportion_level
from twopart.families.pieces import Array
from twopart.families.special import (
    both_tails,
    larger,
    log_add,
    log_any,
    logistic,
    prepare_shape,
    smaller,
    stirling,
)
from twopart.priors import LogNormal, ScalarPrior

_MOST_SUMMED = 5000.0  # trials; with more, a tail is quicker as an integral than as a sum
_MOST_NODES = 20_000
_NEGLIGIBLE = 38.0  # a term this far below a sum, in logarithms, is lost in its rounding
_RARE = 1e-5  # odds of a success, below which the chance of any is found from a derivative


@inline
def _shape(value: Lanes, log_value: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Like `prepare_shape`."""
    remainder, slope = stirling(value, log_value)
    return value, log_value, remainder, slope


@inline
def _rising(shape: tuple[Lanes, ...], count: Lanes) -> tuple[Lanes, Lanes]:
    """log Γ(a + count) − log Γ(a) + count, and its derivative by log a, for a prepared shape a."""
    a, log_a, remainder, remainder_slope = shape
    grown = log1p(count / a)
    own, own_slope = stirling(a + count, log_a + grown)
    value = (a - 0.5) * grown + count * (log_a + grown) + (own - remainder)
    return value, a * grown + (0.5 * count + a * own_slope) / (a + count) - remainder_slope


@inline
def _plain(y: Lanes, trials: Lanes, predictor: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    p, q, log_p, log_q = logistic(predictor)
    precision, log_precision = prepared[0], prepared[1]
    of_a, by_a = _rising(_shape(precision * p, log_precision + log_p), y)
    of_b, by_b = _rising(_shape(precision * q, log_precision + log_q), trials - y)
    of_both, by_both = _rising(prepared, trials)
    return of_a + of_b - of_both, q * by_a - p * by_b, by_a + by_b - by_both


@helper
def _zero_rate(trials: Lanes, predictor: Lanes, log_precision: Lanes) -> tuple[Lanes, ...]:
    """−log P(0), and the derivatives of its logarithm by the predictor and the log precision."""
    prepared = prepare_shape(log_precision)
    value, by_level, by_precision = _plain(spread(0.0), trials, predictor, prepared)
    rate, by_level, by_precision = -value, by_level / value, by_precision / value
    rare = predictor < math.log(_RARE)
    if any_lane(rare):
        # The rate is the difference of `_rising` over a short step, which would lose its digits.
        p = exp(predictor) / (1.0 + exp(predictor))
        middle = log_precision + log1p(-0.5 * p)
        slope = _rising(prepare_shape(middle), trials)[1]
        bend = log(_rising(prepare_shape(middle + 1e-5), trials)[1] / slope) / 1e-5
        rate = where(rare, slope * p / (1.0 - 0.5 * p), rate)
        by_level, by_precision = where(rare, 1.0, by_level), where(rare, bend, by_precision)
    return rate, by_level, by_precision


@row_kernel(prepare_shape)
def _row(y: Lanes, trials: Lanes, predictor: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    return _plain(y, trials, predictor, prepared)


@row_kernel(prepare_shape)
def _truncated(y: Lanes, trials: Lanes, predictor: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    value, by_level, by_precision = _plain(y, trials, predictor, prepared)
    rate, rate_by_level, rate_by_precision = _zero_rate(trials, predictor, prepared[1])
    log_positive, pull = log_any(rate, log(rate))
    return (
        value - log_positive,
        by_level - pull * rate_by_level,
        by_precision - pull * rate_by_precision,
    )


@elementwise
def _zero_rates(trials: Lanes, predictor: Lanes, log_precision: Lanes, _: Lanes) -> Lanes:
    return _zero_rate(trials, predictor, log_precision)[0]


@helper
def _summed_tails(y: Lanes, trials: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Over P(y), from the ratio of each probability to the next. The larger may overflow."""
    lower, term, k = spread(1.0), spread(1.0), y
    while any_lane(k > 0.0):
        ratio = k * (trials - k + b) / ((trials - k + 1.0) * (k - 1.0 + a))
        term = where(k > 0.0, term * ratio, 0.0)
        lower, k = lower + term, k - 1.0
    upper, term, k = spread(0.0), spread(1.0), y
    while any_lane(k < trials):
        ratio = (trials - k) * (k + a) / ((k + 1.0) * (trials - k - 1.0 + b))
        term = where(k < trials, term * ratio, 0.0)
        upper, k = upper + term, k + 1.0
    return lower, upper


@helper
def _integrated_tails(y: Lanes, trials: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The count is at most y if its chance is below an order statistic, which is beta too.

    One of the two is integrated out by the trapezoid rule, on the logit scale: the narrower.
    """
    c, d = y + 1.0, trials - y
    own, other = 1.0 / a + 1.0 / b, 1.0 / c + 1.0 / d
    narrow = own < other
    a, b, c, d = where(narrow, a, c), where(narrow, b, d), where(narrow, c, a), where(narrow, d, b)
    centre, step = log(a / b), smaller(0.5 * sqrt(smaller(own, other)), 0.3)
    below, above = spread(-math.inf), spread(-math.inf)
    for direction in (1.0, -1.0):
        for k in range(0 if direction > 0 else 1, _MOST_NODES):
            _p, _q, log_x, log_rest = logistic(centre + step * (direction * k))
            weight = log_logit_density(a, b, log_x, log_rest) + log(step)
            lower, upper = log_beta_tails(c, d, log_x, log_rest)
            below, above = log_add(below, weight + lower), log_add(above, weight + upper)
            if not any_lane(larger(lower - below, upper - above) + weight > -_NEGLIGIBLE):
                break
    return where(narrow, above, below), where(narrow, below, above)


def _log_tails(
    y: Lanes, trials: Lanes, predictor: Lanes, log_precision: Lanes, _: Lanes
) -> tuple[Lanes, Lanes]:
    precision, (p, q, _log_p, _log_q) = exp(log_precision), logistic(predictor)
    a, b = precision * p, precision * q
    if any_lane(trials > _MOST_SUMMED):
        lower, upper = _integrated_tails(y, trials, a, b)
        return both_tails(smaller(lower, upper), lower < upper)
    lower, upper = _summed_tails(y, trials, a, b)
    # The two add up to 1 / P(y). Only if that overflows is P(y) itself needed.
    value = log(smaller(lower, upper) / (lower + upper))
    if any_lane(lower + upper > 1e300):
        choices = _rising(prepare_shape(log(trials - y + 1.0)), y)[0]
        choices -= _rising(prepare_shape(spread(0.0)), y)[0]
        at_y = choices + _plain(y, trials, predictor, prepare_shape(log_precision))[0]
        value = where(lower + upper > 1e300, at_y + log(smaller(lower, upper)), value)
    return both_tails(value, lower < upper)


def _precision_prior(scale: Scale) -> ScalarPrior:
    return LogNormal(scale.centre, DISPERSION_SD * scale.unit / DISPERSION_UNIT)


class BetaBinomialBody(OutOfTrials):
    name = "betabinomial"
    parts = (proportion_level("mean proportion"), dispersion("precision", _precision_prior))
    kernel = _row
    truncated_kernel = _truncated
    interval_kernel = interval_kernel(_log_tails, gives_zeros=True)

    @cached_property
    def zero_rate(self) -> Array:
        log_precision, logit = (
            self.settings["dispersion"].predictor,
            np.log(self.level / self.failure),
        )
        return _zero_rates(True, self.trials, logit, log_precision, 0.0)

    @property
    def inflation(self) -> Array:
        return 1 + (self.trials - 1) / (self.dispersion + 1)

    def plain_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        last = np.minimum(y, self.trials - 1)
        above = np.where(y >= self.trials, -np.inf, self.log_between(last, np.inf))
        # Near 0, the logarithm of the upper tail has all the digits of the lower one.
        return np.exp(above) if upper else -np.expm1(above)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """A draw that comes out as 0 is made again by inverting the law of the positive counts."""
        a, b = (np.nan_to_num(s * self.dispersion, nan=1) for s in (self.level, self.failure))
        chances = rng.beta(np.maximum(a, 1e-300), np.maximum(b, 1e-300), shape)
        counts = np.array(rng.binomial(np.asarray(self.trials, np.int64), chances), float)
        if (zeros := counts == 0).any():
            own, shares = self.at(zeros), rng.random(zeros.sum())

            def reached(y: np.ndarray, among: np.ndarray) -> np.ndarray:
                return ~(own.at(among).sf(y) > shares[among])

            counts[zeros] = first_reaching(reached, np.ones(len(shares)))
        return counts


FAMILIES = alone_and_with(BetaBinomialBody, Hurdle, ZeroInflated)
