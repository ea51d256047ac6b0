"""Tweedie's law: a Poisson number of gamma amounts, with mean `level` and variance φ·level^p.

For 1 < p < 2 the amounts have the shape α = (2 − p) / (p − 1), and their number has the mean
level^(2 − p) / (φ (2 − p)). The density is an exponential term, which holds all that depends on the
level, times a series over the number of amounts (Dunn and Smyth, 2005).
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, log
from twopart.compiled.kernel import helper, inline
from twopart.compiled.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Pointer,
    advance,
    any_lane,
    load,
    spread,
    sqrt,
    store,
    total,
    where,
)
from twopart.compiled.rows import (
    CHUNK,
    FIRST,
    SPARE,
    VARYING,
    RowKernel,
    general_kernel,
    predictor,
    statistic,
    write_row,
)
from twopart.families.body import DISPERSION_UNIT, Body, Seen, mean_and_variance
from twopart.families.catalogue.gamma import standard_quantile
from twopart.families.counts import first_event, poisson_draws
from twopart.families.gates import alone_and_with
from twopart.families.incomplete import gamma_tail_over_front, log_gamma_front
from twopart.families.intervals import interval_kernel
from twopart.families.inversion import quantile_by_newton
from twopart.families.links import Link
from twopart.families.parts import Drift, Scale, dispersion, positive_level, scalar
from twopart.families.pieces import Array, Piece
from twopart.families.special import (
    HALF_LOG_TAU,
    both_tails,
    larger,
    log_any,
    nearest_whole,
    smaller,
    stirling,
)
from twopart.priors import LogitNormal, ScalarPrior

# As p nears 1 the law piles up on multiples of φ, and the likelihood of rounded data grows without
# bound. The default prior stops where each amount still varies by a third.
LEAST_POWER = 1.1
_MIDDLE_POWER = 1.5

_MOST_STEPS = 2000
_TABLE_PEAK = 100.0  # a series that peaks by here has ended within a table of `CHUNK` terms


@general_kernel
def _exponential(data: Pointer, buffer: Pointer) -> tuple[Lanes, ...]:
    """−y / (the amounts' scale) − (their mean number). At y = 0 it is the whole log probability."""
    y = statistic(data, 0)
    log_level, log_phi, power = predictor(buffer, 0), predictor(buffer, 1), predictor(buffer, 2)
    above, below = power - 1.0, 2.0 - power
    inverse = 1.0 / (above * below)
    over_above, over_below = below * inverse, above * inverse
    scaled = where(y == 0.0, 0.0, y * exp(-above * log_level - log_phi) * over_above)
    number = exp(below * log_level - log_phi) * over_below
    by_power = scaled * (log_level + over_above) + number * (log_level - over_below)
    return -scaled - number, above * scaled - below * number, scaled + number, by_power


# By Stirling's formula, term j of the series is √α / 2π · exp((1 + α) j log m + g(j)), where
# m = y^(2 − p) / (φ (2 − p)) is about the j of the largest term.


@helper
def _coefficient(j: Lanes, alpha: Lanes, log_alpha: Lanes) -> tuple[Lanes, Lanes]:
    """g(j), and its derivative by α."""
    log_j = log(j)
    of_amounts, slope = stirling(j * alpha, log_j + log_alpha)
    main = j * (1.0 - log_j)
    return (1.0 + alpha) * main - stirling(j, log_j)[0] - of_amounts, main - slope / alpha


@inline
def _start_and_stride(peak: Lanes, alpha: Lanes) -> tuple[Lanes, Lanes]:
    """Terms that make a wide, smooth bump can be summed at 1.5 to an sd, with no loss of digits."""
    stride = larger(nearest_whole(sqrt(peak / (1.0 + alpha)) / 1.5 - 0.5), 1.0)
    return larger(nearest_whole(peak), 1.0), where(peak < 50.0, 1.0, stride)


@helper
def _sum_from_peak(log_peak: Lanes, alpha: Lanes, log_alpha: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log of the sum, and under the terms as weights, the means of j and of g's derivative."""
    (start, stride), growth = _start_and_stride(exp(log_peak), alpha), (1.0 + alpha) * log_peak
    coefficient, by_alpha = _coefficient(start, alpha, log_alpha)
    largest, summed, by_number = coefficient + start * growth, spread(1.0), start
    for direction in (1.0, -1.0):
        for step in range(1, _MOST_STEPS):
            j = start + stride * (direction * step)
            coefficient, slope = _coefficient(larger(j, 1.0), alpha, log_alpha)
            term = where(j < 1.0, 0.0, exp(coefficient + j * growth - largest))
            summed += term
            by_number += term * j
            by_alpha += term * slope
            if not any_lane(term > 1e-17 * summed):
                break
    return largest + log(summed * stride), by_number / summed, by_alpha / summed


@helper
def _extend_table(table: Pointer, filled: int, before: float, alpha: Lanes) -> float:
    """Add the next vector of exp(g(j) − g(j − 1)), and of g's derivatives. Returns the last g."""
    ratios, slopes = advance(table, filled), advance(table, CHUNK + filled)
    for k in range(WIDTH):
        ratios[k] = filled + k + 1.0
    coefficient, slope = _coefficient(load(ratios, 0), alpha, log(alpha))
    store(slopes, 0, slope)
    ratios[0] = before
    store(ratios, 1, coefficient)
    last = ratios[WIDTH]
    store(ratios, 0, exp(coefficient - load(ratios, 0)))
    return last


@RowKernel
def _series(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    """From log y, log φ and p. Where p is constant, as in the sampler, all rows share g.

    The series is then a polynomial in m^(1 + α), at a few multiplications a term.
    """
    summed, table = spread(0.0), advance(buffer, SPARE)
    filled, last = np.int64(0), 0.0
    alpha = log_alpha = log_below = first = spread(0.0)
    for i in range(0, count, WIDTH):
        power, log_y = load(buffer, CHUNK + (i if mode == VARYING else 0)), load(data, FIRST + i)
        if i == 0 or mode == VARYING:
            alpha, log_below = (2.0 - power) / (power - 1.0), log(2.0 - power)
            log_alpha = log(alpha)
        if i == 0:
            first = _coefficient(spread(1.0), alpha, log_alpha)[0]
        log_peak = (2.0 - power) * log_y - load(buffer, i) - log_below
        growth = (1.0 + alpha) * log_peak
        # Past these, the table would be too short or the terms would overflow.
        far = (log_peak > math.log(_TABLE_PEAK)) | (log_peak + log_alpha > math.log(500.0))
        if mode == VARYING or any_lane(far):
            value, number, by_alpha = _sum_from_peak(log_peak, alpha, log_alpha)
        else:
            variable, term = exp(growth), spread(1.0)
            terms = number = by_alpha = spread(0.0)
            for k in range(CHUNK - WIDTH):
                if k == filled:
                    last, filled = _extend_table(table, filled, last, alpha), filled + WIDTH
                if k:
                    term *= variable * table[k]
                terms += term
                number += term * (k + 1.0)
                by_alpha += term * table[CHUNK + k]
                if k & 1 and not any_lane(term > 1e-16 * terms):
                    break
            share = 1.0 / terms
            value, number, by_alpha = first + growth + log(terms), number * share, by_alpha * share
        by_peak = (1.0 + alpha) * number
        by_alpha += log_peak * number + 0.5 / alpha
        # dα/dp = −(1 + α)², and 1 / (2 − p) = (1 + α) / α.
        by_power = by_peak * ((1.0 + alpha) / alpha - log_y) - by_alpha * (1.0 + alpha) * (
            1.0 + alpha
        )
        summed += write_row(data, buffer, i, (value + 0.5 * log_alpha, -by_peak, by_power))
    return total(summed)


@helper
def _log_smaller_tail(
    low: Mask, log_x: Lanes, log_rate: Lanes, log_peak: Lanes, alpha: Lanes
) -> Lanes:
    """log Σ P(j amounts) · P(their sum, over its scale, is below x where `low`, else above)."""
    log_x, log_alpha = smaller(log_x, 500.0), log(alpha)
    (start, stride), x, rate = _start_and_stride(exp(log_peak), alpha), exp(log_x), exp(log_rate)
    reference, summed = spread(0.0), spread(0.0)  # the sum is in units of exp(reference)
    for direction in (1.0, -1.0):
        for step in range(0 if direction > 0 else 1, _MOST_STEPS):
            wanted = start + stride * (direction * step)
            if not any_lane(wanted >= 1.0):
                break
            j = larger(wanted, 1.0)
            log_j = log(j)
            chance = j * (log_rate - log_j + 1.0) - rate - 0.5 * log_j - stirling(j, log_j)[0]
            front = log_gamma_front(j * alpha, log_j + log_alpha, log_x)
            factor, is_lower = gamma_tail_over_front(j * alpha, x)
            other_side = where(low, 1.0, 0.0) + where(is_lower, 1.0, 0.0) == 1.0
            if any_lane(other_side):
                factor = where(other_side, 1.0 - exp(front) * factor, factor)
                front = where(other_side, 0.0, front)
            if step == 0:
                reference = chance + front
            term = where(wanted < 1.0, 0.0, exp(chance + front - reference) * factor)
            summed += term
            if not any_lane(term > 1e-16 * summed):
                break
    return reference + log(summed * stride) - HALF_LOG_TAU


def _log_tails(
    y: Lanes, _: Lanes, log_level: Lanes, log_phi: Lanes, power: Lanes
) -> tuple[Lanes, Lanes]:
    """Among the positive values."""
    alpha, log_divisor = (2.0 - power) / (power - 1.0), log_phi + log(2.0 - power)
    log_rate = (2.0 - power) * log_level - log_divisor
    log_positive, positive = log_any(exp(log_rate), log_rate)[0], y > 0.0
    if not any_lane(positive):
        return spread(-math.inf), log_positive
    log_y = where(positive, log(y), log_level)
    low = log_y < log_level - log_positive  # below the mean of the positive values
    log_x, log_peak = log_y - log_level + log_rate + log(alpha), (2.0 - power) * log_y - log_divisor
    tail = _log_smaller_tail(low, log_x, log_rate, log_peak, alpha)
    lower, upper = both_tails(tail - log_positive, low)
    lower, upper = where(positive, lower, -math.inf), where(positive, upper, 0.0)
    return lower + log_positive, upper + log_positive


def _power_prior(_: Scale) -> ScalarPrior:
    return LogitNormal(0, 1, 1, 2, lower=LEAST_POWER)


class TweedieBody(Body):
    name = "tweedie"
    parts = (
        positive_level(links=("log",)),
        dispersion("phi"),
        scalar("power", _power_prior, bounds=(1, 2)),
    )
    gives_zeros = True
    keeps_the_mean = True
    exposure_power = "power"
    kernel = _exponential
    interval_kernel = interval_kernel(_log_tails, gives_zeros=True)
    poolable = True
    information_power = -1.0

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return (y,)

    @staticmethod
    def outcome_term(y: Array, trials: Array) -> Array:
        return -np.log(y) - 2 * HALF_LOG_TAU

    @classmethod
    def pieces(cls, y: Array, trials: Array, mask: np.ndarray, truncated: bool) -> list[Piece]:
        """The series ignores the level, so rows with one outcome share it, whatever their terms."""
        log_y = np.log(np.where(y > 0, y, 1.0))
        series = Piece(_series, ("dispersion", "power"), mask & (y > 0), (log_y,))
        (piece,) = super().pieces(y, trials, mask, truncated)
        return [replace(piece, information_tilts=True), series]

    @classmethod
    def scales(cls, link: Link, seen: Seen) -> dict[str, Scale]:
        """φ has the outcome's unit to the power 2 − p, so its prior is that of y over its mean."""
        mean, offset = (np.average(each, weights=seen.weights) for each in (seen.y, seen.offset))
        exposure = np.average(np.exp(seen.offset - offset), weights=seen.weights)
        centre = math.log(mean / exposure)
        variance = mean_and_variance(seen.y / mean, seen.weights)[1]
        log_phi = math.log(max(variance, 1e-6)) + (2 - _MIDDLE_POWER) * math.log(mean)
        drift = Drift("power", -math.log(mean), _MIDDLE_POWER)
        return {
            "level": Scale(centre, super().scales(link, seen)["level"].unit, centre),
            "dispersion": Scale(log_phi, DISPERSION_UNIT, log_phi, drift),
        }

    @property
    def _power(self) -> Array:
        return self.settings["power"].value

    @property
    def _alpha(self) -> Array:
        return (2 - self._power) / (self._power - 1)

    @cached_property
    def _rate(self) -> Array:
        """The mean number of amounts. One that has underflowed still has a law given y > 0."""
        below = 2 - self._power
        return np.clip(np.exp(below * self.log_level) / (self.dispersion * below), 1e-300, 1e300)

    @cached_property
    def _scale(self) -> Array:
        return self.dispersion * (self._power - 1) * np.exp((self._power - 1) * self.log_level)

    @cached_property
    def p_zero(self) -> Array:
        return np.exp(-self._rate)

    @cached_property
    def p_positive(self) -> Array:
        return -np.expm1(-self._rate)

    def cdf(self, y: Array) -> Array:
        return np.exp(self.log_between(0.0, y)) / self.p_positive

    def sf(self, y: Array) -> Array:
        return np.where(y == np.inf, 0.0, np.exp(self.log_between(y, np.inf)) / self.p_positive)

    def ppf(self, lower: Array, upper: Array) -> Array:
        """From the gamma law with the same mean and variance."""
        mean, shape = self.mean(), 1 / self._relative_variance
        guess = mean / shape * standard_quantile(lower, upper, shape)
        return quantile_by_newton(self, lower, upper, guess)

    @property
    def _relative_variance(self) -> Array:
        """Of the amounts for a given number, and then of that number, given that it is positive."""
        number = self._rate / self.p_positive
        return (1 / self._alpha + special.gammainc(2, self._rate) / self.p_positive) / number

    def mean(self) -> Array:
        return self._rate / self.p_positive * self._alpha * self._scale

    def var(self) -> Array:
        return self.mean() ** 2 * self._relative_variance

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        left = self._rate - first_event(rng, self.p_positive, shape)
        number = 1.0 + poisson_draws(rng, left, shape)
        return rng.standard_gamma(number * self._alpha, shape) * self._scale


FAMILIES = alone_and_with(TweedieBody)
