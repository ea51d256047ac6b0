"""Whitening levels that have one effect each, in one pass: the inner loop of most grouped fits.

For an sd s, an information I and a linear term r, the effect is s·v, where v = (x + s·r·q)·q and
q = (1 + s²·I)^−½. Recorded step by step, that would write a dozen vectors and overflow the cache.
"""

from twopart.compiled.elementary import log
from twopart.compiled.kernel import helper, inline
from twopart.compiled.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    advance,
    any_lane,
    load,
    spread,
    sqrt,
    store,
)

# Fields of the operation. REAL is the place of two vectors: ones, and ones in the last real lanes.
RESULT, LENGTH, INFORMATION, LINEAR, SD, SD_IS_VECTOR, COORDINATE, REAL = range(1, 9)
_OF_RESULT, _OF_INFORMATION, _OF_LINEAR, _OF_SD = range(9, 13)
STANDARD, _SHRINKING, VECTORS = 1, 2, 3  # its room has v and q after the effects


@inline
def _inputs(op: Pointer, values: Pointer, i: int) -> tuple[Lanes, Lanes, Lanes]:
    sd = load(values, op[SD] + (i & op[SD_IS_VECTOR]))
    return load(values, op[INFORMATION] + i), load(values, op[LINEAR] + i), sd


@inline
def _real(op: Pointer, values: Pointer, i: int) -> Lanes:
    return load(values, op[REAL] + (WIDTH if i + WIDTH == op[LENGTH] else 0))


@helper
def single_forward(op: Pointer, point: Pointer, values: Pointer) -> Lanes:
    """Returns the log density of v's standard normal prior, with the change in volume."""
    out, x, length = advance(values, op[RESULT]), advance(point, op[COORDINATE]), op[LENGTH]
    summed, volume = spread(0.0), spread(1.0)
    for i in range(0, length, WIDTH):
        (information, linear, sd), real = _inputs(op, values, i), _real(op, values, i)
        shrinking = 1.0 / sqrt(1.0 + sd * sd * information * real)
        standard = (load(x, i) + sd * linear * shrinking) * shrinking * real
        store(out, i, sd * standard)
        store(out, STANDARD * length + i, standard)
        store(out, _SHRINKING * length + i, shrinking)
        summed -= 0.5 * standard * standard
        volume *= shrinking
        if any_lane(volume < 1e-100):  # one logarithm serves many levels
            summed, volume = summed + log(volume), spread(1.0)
    return summed + log(volume)


@inline
def _add(slopes: Pointer, at: int, i: int, slope: Lanes) -> None:
    if at >= 0:  # or else it is a constant's
        store(slopes, at + i, load(slopes, at + i) + slope)


@helper
def single_backward(op: Pointer, values: Pointer, slopes: Pointer, gradient: Pointer) -> None:
    out, length, of_one_sd = advance(values, op[RESULT]), op[LENGTH], spread(0.0)
    for i in range(0, length, WIDTH):
        (information, linear, sd), real = _inputs(op, values, i), _real(op, values, i)
        standard, shrinking = load(out, STANDARD * length + i), load(out, _SHRINKING * length + i)
        given, squared = load(slopes, op[_OF_RESULT] + i), shrinking * shrinking
        of_standard = (given * sd - standard) * real
        of_pull = of_standard * squared  # by s·r
        of_precision = -0.5 * (of_pull * (standard + sd * linear * squared) + squared * real)
        _add(gradient, op[COORDINATE], i, of_standard * shrinking)
        _add(slopes, op[_OF_INFORMATION], i, of_precision * sd * sd)
        _add(slopes, op[_OF_LINEAR], i, of_pull * sd)
        of_sd = given * standard + of_pull * linear + 2.0 * of_precision * sd * information
        if op[SD_IS_VECTOR]:
            _add(slopes, op[_OF_SD], i, of_sd)
        else:
            of_one_sd += of_sd
    _add(slopes, op[_OF_SD], 0, of_one_sd)
