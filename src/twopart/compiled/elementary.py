"""Elementary functions on lanes, within a few units in the last place of the C library's."""

import math

from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, any_lane, shift_bits, where, with_exponent

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to an integer, and leaves that integer's exponent code in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_TINY = 2.0**-1022


@inline
def _expm1_reduced(r: Lanes) -> Lanes:
    """exp(r) − 1 for |r| ≤ log(2)/2: a Chebyshev fit, grouped for a short dependency chain."""
    r2 = r * r
    r4 = r2 * r2
    low = (0.5000000000000001 + 0.16666666666666669 * r) + r2 * (
        0.041666666666624136 + 0.008333333333330063 * r
    )
    middle = (0.001388888891720967 + 0.00019841269863050506 * r) + r2 * (
        2.4801521302241082e-05 + 2.7557268464831627e-06 * r
    )
    high = 2.7620085455018414e-07 + 2.510038319586702e-08 * r
    return r + r2 * (low + r4 * (middle + r4 * high))


@inline
def _exp_pieces(x: Lanes) -> tuple[Lanes, Lanes]:
    """(2^k, e) with exp(x) = 2^k · (1 + e), for |x| ≤ 708."""
    coded = x * (1 / math.log(2.0)) + _ROUNDER
    k = coded - _ROUNDER
    return shift_bits(coded, 52), _expm1_reduced(x - k * _LOG2_HIGH - k * _LOG2_LOW)


@inline
def exp(x: Lanes) -> Lanes:
    power, rest = _exp_pieces(x)
    result = power + power * rest
    extreme = abs(x) > 708.0
    if any_lane(extreme):
        # Squaring exp(x/2) overflows and underflows exactly where exp(x) does.
        power, rest = _exp_pieces(where(x > 720.0, 360.0, where(x < -760.0, -380.0, 0.5 * x)))
        root = power + power * rest
        result = where(extreme, root * root, result)
    return result


@inline
def exp_of_negative(x: Lanes) -> Lanes:
    """exp(−x) for x ≥ 0, with no branch. It stops falling near the smallest normal number."""
    power, rest = _exp_pieces(where(x > 700.0, -700.0, -x))
    return power + power * rest


@inline
def expm1(x: Lanes) -> Lanes:
    power, rest = _exp_pieces(where(x < -700.0, -700.0, x))
    result = (power - 1.0) + power * rest
    if any_lane(x > 700.0):
        result = where(x > 700.0, exp(x), result)
    return result


@inline
def log1p_small(x: Lanes) -> Lanes:
    """log(1 + x) for −0.5 ≤ x ≤ 1, as 2·atanh(x / (2 + x))."""
    s = x / (2.0 + x)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (0.3333333333333333 + 0.20000000000007292 * z) + z2 * (
        0.1428571428355438 + 0.11111111358713932 * z
    )
    middle = (0.09090894718066429 + 0.07692785032479312 * z) + z2 * (
        0.06657072104827468 + 0.06000536404795356 * z
    )
    high = 0.04400369243072337 + 0.08082022805971766 * z
    return x - s * (x - 2.0 * z * (low + z4 * (middle + z4 * high)))


@inline
def log(x: Lanes) -> Lanes:
    tiny = x < _TINY
    scaled = where(tiny, x * 2.0**54, x)
    fraction = with_exponent(scaled, 1.0)
    power = with_exponent(shift_bits(scaled, -52), 2.0**52) - (2.0**52 + 1023)
    large = fraction > math.sqrt(2.0)
    power = where(large, power + 1.0, power) - where(tiny, 54.0, 0.0)
    near_one = log1p_small(where(large, 0.5 * fraction, fraction) - 1.0)
    result = power * _LOG2_HIGH + (near_one + power * _LOG2_LOW)
    special = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
    return where((x > 0.0) & (x < math.inf), result, special)


@inline
def log1p(x: Lanes) -> Lanes:
    return where((x >= -0.5) & (x <= 1.0), log1p_small(x), log(1.0 + x))


@inline
def softplus(x: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(x)) and its derivative, the logistic function."""
    small = exp(-abs(x))
    positive = x > 0.0
    value = where(positive, x, 0.0) + log1p_small(small)
    return value, where(positive, 1.0, small) / (1.0 + small)
