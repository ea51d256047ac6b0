"""Special functions on lanes, in the forms that keep log densities free of cancellation."""

import math

from twopart.compiled.elementary import exp, expm1, log, log1p_small
from twopart.compiled.kernel import inline
from twopart.compiled.lanes import Lanes, Mask, any_lane, spread, sqrt, where

HALF_LOG_TAU = 0.5 * math.log(math.tau)
# Past this count or shape, the rounding of terms that nearly cancel would reach 1e-10.
LARGE = 1e4

# log Γ(1 + x) / x on [0, 8], as a ratio of polynomials that interpolates it.
_GAMMA_ABOVE = (
    -0.5772156649015329, -1.1627332703390147, -0.3142598131721491, 0.8423933337463041,
    0.8326434936572104, 0.31712467734123423, 0.057109703384846305, 0.004774281509704303,
    0.00016171505642953286, 1.5437169681132687e-06,
)  # fmt: skip
_GAMMA_BELOW = (
    1.0, 3.439269625681022, 4.750841378210992, 3.3913354687193973,
    1.3447989879669722, 0.29773551518278923, 0.03534848646739931, 0.002054049033709062,
    4.8719839891703155e-05, 3.0125135381600323e-07, -1.6786716020406657e-10,
)  # fmt: skip
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
# The normal law's Mills ratio on [0, ∞), likewise.
_MILLS_ABOVE = (
    1.2533141373155003, 1.9751670057271782, 1.5362660212224166, 0.7587052058903948,
    0.259781491707437, 0.06371477107391078, 0.011195156224216131, 0.001363883519058027,
    0.00010536838757773023, 3.9921620193751315e-06,
)  # fmt: skip
_MILLS_BELOW = (
    1.0, 2.3738398196798025, 2.619813081561112, 1.7747091903734538,
    0.8197322108784683, 0.2707659085100881, 0.06507067032777378, 0.011300524611002893,
    0.0013678756810828973, 0.0001053683875777156, 3.992162019375137e-06,
)  # fmt: skip


@inline
def smaller(x: Lanes, bound: Lanes) -> Lanes:
    """The minimum; a NaN in `x` stays."""
    return where(x > bound, bound, x)


@inline
def larger(x: Lanes, bound: Lanes) -> Lanes:
    return where(x < bound, bound, x)


@inline
def nearest_whole(x: Lanes) -> Lanes:
    """Adding this much leaves no room for a fraction."""
    return (x + 1.5 * 2.0**52) - 1.5 * 2.0**52


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> tuple[Lanes, Lanes]:
    """The value and the derivative; coefficients start with the constant."""
    slope = spread(coefficients[-1])
    value = slope * x + coefficients[-2]
    for power in range(len(coefficients) - 3, -1, -1):
        slope = slope * x + value
        value = value * x + coefficients[power]
    return value, slope


@inline
def stirling(x: Lanes, log_x: Lanes) -> tuple[Lanes, Lanes]:
    """log Γ(x) − ((x − ½) log x − x + ½ log 2π), and its derivative by log x."""
    small = x < 8.0
    above, above_slope = _polynomial(x, _GAMMA_ABOVE)
    below, below_slope = _polynomial(x, _GAMMA_BELOW)
    inverse = 1.0 / where(small, below, x)
    ratio = above * inverse
    digamma = ratio + x * (above_slope - ratio * below_slope) * inverse
    square = inverse * inverse
    series, series_slope = _polynomial(square, _STIRLING)
    return (
        where(small, x * (ratio + 1.0) - (x + 0.5) * log_x - HALF_LOG_TAU, inverse * series),
        where(
            small, x * (digamma - log_x) - 0.5, -inverse * (series + 2.0 * square * series_slope)
        ),
    )


@inline
def prepare_shape(log_shape: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A shape or precision, its logarithm, and its `stirling`."""
    shape = exp(log_shape)
    remainder, slope = stirling(shape, log_shape)
    return shape, log_shape, remainder, slope


@inline
def exp_excess(x: Lanes) -> Lanes:
    """exp(x) − 1 − x, with an error in proportion to x."""
    return expm1(x) - x


@inline
def logistic(x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """p = 1 / (1 + exp(−x)), 1 − p, and their logarithms."""
    odds = exp(-abs(x))
    likely = 1.0 / (1.0 + odds)
    log_likely = -log1p_small(odds)
    unlikely, log_unlikely = odds * likely, log_likely - abs(x)
    up = x > 0.0
    return (
        where(up, likely, unlikely),
        where(up, unlikely, likely),
        where(up, log_likely, log_unlikely),
        where(up, log_unlikely, log_likely),
    )


@inline
def log_any(rate: Lanes, log_if_tiny: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 − exp(−rate)) and its derivative by log rate. The rate may have underflowed."""
    capped = smaller(rate, 700.0)
    chance = -expm1(-capped)
    value, slope = log(chance), capped * (1.0 - chance) / chance
    tiny = rate < 1e-290
    if any_lane(tiny):
        value, slope = where(tiny, log_if_tiny, value), where(tiny, 1.0, slope)
    return value, slope


@inline
def mills_ratio(x: Lanes) -> Lanes:
    """The normal upper tail over the density, for x ≥ 0."""
    capped = smaller(x, 1e25)
    return _polynomial(capped, _MILLS_ABOVE)[0] / _polynomial(capped, _MILLS_BELOW)[0]


@inline
def normal_chances(x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The logarithms of the normal law's lower and upper tail, and the derivative of each."""
    log_density, ratio = -0.5 * x * x - HALF_LOG_TAU, mills_ratio(abs(x))
    density = exp(log_density)
    tail = density * ratio
    log_tail, tail_slope = log_density + log(ratio), 1.0 / ratio
    log_rest, rest_slope = log1p_small(-tail), density / (1.0 - tail)
    up = x > 0.0
    return (
        where(up, log_rest, log_tail),
        where(up, log_tail, log_rest),
        where(up, rest_slope, tail_slope),
        -where(up, tail_slope, rest_slope),
    )


@inline
def log_complement(log_p: Lanes) -> Lanes:
    """log(1 − p)."""
    return where(log_p < -1.0, log1p_small(-exp(log_p)), log(-expm1(log_p)))


@inline
def both_tails(log_tail: Lanes, is_lower: Mask) -> tuple[Lanes, Lanes]:
    """The logarithms of the lower and the upper tail, from one of them."""
    log_tail = smaller(log_tail, 0.0)
    other = log_complement(log_tail)
    return where(is_lower, log_tail, other), where(is_lower, other, log_tail)


@inline
def log_add(x: Lanes, y: Lanes) -> Lanes:
    """log(exp(x) + exp(y))."""
    return larger(x, y) + where(x == y, math.log(2.0), log1p_small(exp(-abs(x - y))))


@inline
def rough_normal_quantile(log_lower: Lanes, log_upper: Lanes) -> Lanes:
    """Within 0.003, from the logarithms of both tails (Hastings's approximation)."""
    t = sqrt(-2.0 * smaller(log_lower, log_upper))
    distance = t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t))
    return where(log_lower < log_upper, -distance, distance)
