"""The negative binomial law with mean `level` and variance level + level² / shape."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from twopart.compiled.elementary import exp, expm1, log1p
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, any_lane, spread, where
from twopart.compiled.rows import row_kernel
from twopart.families.counts import MixedPoissonBody
from twopart.families.gates import Hurdle, ZeroInflated, alone_and_with
from twopart.families.incomplete import log_beta_tails
from twopart.families.intervals import interval_kernel
from twopart.families.parts import dispersion, positive_level
from twopart.families.pieces import Array, Piece
from twopart.families.special import (
    LARGE,
    log_any,
    logistic,
    prepare_shape,
    smaller,
    stirling,
)


@inline
def _large_count(y: Lanes, shape: Lanes, gap: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log probability less its value at level = y, by the log level, and by the log shape.

    `gap` is log(level / y). The law treats y and the shape alike, with the gap's sign changed, and
    no large terms cancel if the smaller of the two leads.
    """
    sign, least = where(y < shape, 1.0, -1.0), smaller(y, shape)
    share, growth = least / (y + shape), expm1(smaller(sign * gap, 700.0))
    log_ratio = log1p(share * growth)
    slope = -sign * least * (1.0 - share) * growth / (1.0 + share * growth)
    by_shape = -shape * where(y < shape, log_ratio, log_ratio + gap) - slope
    return least * sign * gap - (y + shape) * log_ratio, slope, by_shape


@inline
def _of_level(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    """The terms that hold the level, with their derivatives. They are linear in a modest y.

    Then −log P(0), and its derivative by the log level.
    """
    shape, log_shape = prepared[0], prepared[1]
    p, q, _, log_q = logistic(log_level - log_shape)
    zero_rate, slope = -shape * log_q, y * q - shape * p
    value = where(y > 0.0, y * (log_q + log_level), 0.0) - zero_rate
    by_shape = -zero_rate - slope
    if any_lane(y > LARGE):
        misfit, misfit_slope, misfit_by_shape = _large_count(y, shape, log_level - log_y)
        value = where(y > LARGE, misfit, value)
        slope = where(y > LARGE, misfit_slope, slope)
        by_shape = where(y > LARGE, misfit_by_shape, by_shape)
    return value, slope, by_shape, zero_rate, shape * p


@inline
def _given_positive(terms: tuple[Lanes, ...], log_level: Lanes) -> tuple[Lanes, ...]:
    value, slope, by_shape, zero_rate, rate_slope = terms
    log_positive, pull = log_any(zero_rate, log_level)
    share = where(zero_rate < 1e-290, 1.0, rate_slope / zero_rate)
    return value - log_positive, slope - pull * share, by_shape - pull * (1.0 - share)


@inline
def _of_shape(y: Lanes, log_y: Lanes, prepared: Lanes) -> tuple[Lanes, Lanes]:
    """The gamma functions, which ignore the level, and their derivative by the log shape."""
    shape, log_shape, remainder, remainder_slope = prepared
    grown = log1p(y / shape)
    own, own_slope = stirling(shape + y, log_shape + grown)
    value, slope = own - remainder - 0.5 * grown, (0.5 * y + shape * own_slope) / (shape + y)
    # A large count's leading terms cancel within `_large_count`.
    value += where(y > LARGE, 0.0, (shape + y) * grown - y * log_y)
    slope += where(y > LARGE, 0.0, shape * grown)
    return value, slope - remainder_slope


@inline
def _whole(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    value, slope, by_shape, zero_rate, rate_slope = _of_level(y, log_y, log_level, prepared)
    if any_lane(y > 0.0):
        added, its_slope = _of_shape(y, log_y, prepared)
        value, by_shape = value + added, by_shape + its_slope
    return value, slope, by_shape, zero_rate, rate_slope


@row_kernel(prepare_shape)
def _row(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    return _whole(y, log_y, log_level, prepared)[:3]


@row_kernel(prepare_shape)
def _truncated(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    return _given_positive(_whole(y, log_y, log_level, prepared), log_level)


@row_kernel(prepare_shape)
def _level(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    return _of_level(y, log_y, log_level, prepared)[:3]


@row_kernel(prepare_shape)
def _level_cut(y: Lanes, log_y: Lanes, log_level: Lanes, prepared: Lanes) -> tuple[Lanes, ...]:
    return _given_positive(_of_level(y, log_y, log_level, prepared), log_level)


@row_kernel()
def _shape(y: Lanes, log_y: Lanes, log_shape: Lanes, _: Lanes) -> tuple[Lanes, ...]:
    value, slope = _of_shape(y, log_y, prepare_shape(log_shape))
    return value, slope, spread(0.0)


def _log_tails(
    y: Lanes, _: Lanes, log_level: Lanes, log_shape: Lanes, __: Lanes
) -> tuple[Lanes, Lanes]:
    _p, _q, log_p, log_q = logistic(log_level - log_shape)
    return log_beta_tails(exp(log_shape), y + 1.0, log_q, log_p)


class NegativeBinomialBody(MixedPoissonBody):
    name = "negbinomial"
    parts = (positive_level(), dispersion("shape"))
    kernel = _row
    truncated_kernel = _truncated
    interval_kernel = interval_kernel(_log_tails, gives_zeros=True)

    @staticmethod
    def statistics(y: Array, trials: Array) -> tuple[Array, ...]:
        return y, np.log(np.maximum(y, 1.0))

    @classmethod
    def pieces(cls, y: Array, trials: Array, mask: np.ndarray, truncated: bool) -> list[Piece]:
        """Apart, rows with the same terms share the level's work, and equal counts the rest."""
        (piece,) = super().pieces(y, trials, mask, truncated)
        level = replace(piece, kernel=_level_cut if truncated else _level)
        apart = (
            replace(level, mask=mask & (y <= LARGE), poolable=True),
            replace(level, mask=mask & (y > LARGE)),
            Piece(_shape, ("dispersion",), mask & (y > 0), piece.statistics),
        )
        return [replace(piece, apart=apart)]

    @cached_property
    def zero_rate(self) -> Array:
        return self.dispersion * np.log1p(self.overdispersion)

    @cached_property
    def overdispersion(self) -> Array:
        return np.clip(self.level / self.dispersion, 1e-300, 1e300)

    def plain_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        # The incomplete beta function loses an argument near 1, so it gets the smaller one.
        ratio = self.overdispersion
        small = ratio < 1.0
        a, b = np.where(small, y + 1.0, self.dispersion), np.where(small, self.dispersion, y + 1.0)
        a, b, x = np.broadcast_arrays(a, b, np.minimum(ratio, 1.0) / (1.0 + ratio))
        tail = special.betainc(a, b, x)
        result = np.array(np.where(small == upper, tail, 1.0 - tail))
        coarse = (small != upper) & (result < 1e-3)
        result[coarse] = special.betaincc(a[coarse], b[coarse], x[coarse])
        return result

    def rate_after_first(self, rng: np.random.Generator, waited: np.ndarray) -> np.ndarray:
        scale = np.expm1((self.zero_rate - waited) / self.dispersion)
        return rng.standard_gamma(self.dispersion + 1.0, np.shape(waited)) * scale


FAMILIES = alone_and_with(NegativeBinomialBody, Hurdle, ZeroInflated)
