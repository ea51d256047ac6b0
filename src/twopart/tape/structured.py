"""The tape's operations for series and fields: a scan, whitening in one pass, and lattices."""

import numpy as np

from twopart.compiled.kernel import helper, inline, pointer_to
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, advance, load, spread, store

SETTING, _ADDING = np.bool_(False), np.bool_(True)  # not literals, which would compile twice
ROW_BLOCK = 4  # a lattice's rows, and its coefficients', come in multiples of this

# A lattice map takes coefficients C to the nodes' values DOWN · C · ACROSS. Its table has the
# shapes of both, and the addresses of the two matrices and their transposes. All are row-major.
ROWS_IN, COLUMNS_IN, ROWS_OUT, COLUMNS_OUT, DOWN, DOWN_T, ACROSS, ACROSS_T = range(8)


@inline
def _put(out: Pointer, stride: int, sums: tuple[Pointer, ...], adding: bool) -> None:
    for row in range(ROW_BLOCK):
        store(out, row * stride, load(out, row * stride) + sums[row] if adding else sums[row])


@helper
def product(
    out: Pointer, left: Pointer, right: Pointer, rows: int, inner: int, columns: int, adding: bool
) -> None:
    """out = left · right, or += that. Eight sums at a time keep the multipliers busy."""
    zero = spread(0.0)
    for i in range(0, rows, ROW_BLOCK):
        own, j = advance(left, i * inner), 0
        while j + 2 * WIDTH <= columns:
            a, b, c, d, e, f, g, h = zero, zero, zero, zero, zero, zero, zero, zero
            for k in range(inner):
                x, y = load(right, k * columns + j), load(right, k * columns + j + WIDTH)
                p, q, r, s = own[k], own[inner + k], own[2 * inner + k], own[3 * inner + k]
                a, b, c, d = a + x * p, b + x * q, c + x * r, d + x * s
                e, f, g, h = e + y * p, f + y * q, g + y * r, h + y * s
            _put(advance(out, i * columns + j), columns, (a, b, c, d), adding)
            _put(advance(out, i * columns + j + WIDTH), columns, (e, f, g, h), adding)
            j += 2 * WIDTH
        if j < columns:
            a, b, c, d = zero, zero, zero, zero
            for k in range(inner):
                x = load(right, k * columns + j)
                p, q, r, s = own[k], own[inner + k], own[2 * inner + k], own[3 * inner + k]
                a, b, c, d = a + x * p, b + x * q, c + x * r, d + x * s
            _put(advance(out, i * columns + j), columns, (a, b, c, d), adding)


@helper
def lattice_forward(table: Pointer, coefficients: Pointer, spare: Pointer, nodes: Pointer) -> None:
    down, across = pointer_to(table[DOWN], np.float64), pointer_to(table[ACROSS], np.float64)
    inner, rows, columns = table[COLUMNS_IN], table[ROWS_OUT], table[COLUMNS_OUT]
    product(spare, down, coefficients, rows, table[ROWS_IN], inner, SETTING)
    product(nodes, spare, across, rows, inner, columns, SETTING)


@helper
def lattice_backward(table: Pointer, given: Pointer, spare: Pointer, slopes: Pointer) -> None:
    down, across = pointer_to(table[DOWN_T], np.float64), pointer_to(table[ACROSS_T], np.float64)
    inner, rows = table[COLUMNS_IN], table[ROWS_OUT]
    product(spare, given, across, rows, table[COLUMNS_OUT], inner, SETTING)
    product(slopes, down, spare, table[ROWS_IN], rows, inner, _ADDING)


@helper
def scan_forward(out: Pointer, a: Pointer, b: Pointer, c: Pointer, size: int, step: int) -> None:
    """out = c + a·y / (1 + b·y), where y is the entry before, in the direction of `step`."""
    at, y = 0 if step > 0 else size - 1, 0.0
    for _ in range(size):
        out[at] = y = c[at] + a[at] * y / (1.0 + b[at] * y)
        at += step


@helper
def scan_backward(values: Pointer, slopes: Pointer, places: Pointer, size: int, step: int) -> None:
    """`places` are those of the result and of a, b and c. A negative one is a constant's."""
    out, a, b, c = places[0], places[2], places[3], places[4]
    at, passed = size - 1 if step > 0 else 0, 0.0
    for left in range(size - 1, -1, -1):
        given = slopes[out + at] + passed
        y = values[out + at - step] if left else 0.0
        share = 1.0 / (1.0 + values[b + at] * y)
        passed = given * values[a + at] * share * share
        if a >= 0:
            slopes[a + at] += given * y * share
        if b >= 0:
            slopes[b + at] -= passed * y * y
        if c >= 0:
            slopes[c + at] += given
        at -= step


@inline
def _whitening_inputs(values: Pointer, x: Pointer, places: Pointer, i: int) -> tuple[Lanes, ...]:
    response, gain = load(values, places[0] + i), load(values, places[1] + i)
    shifted = gain * response + load(x, i)
    return shifted, response, load(values, places[2] + i), load(values, places[3] + i)


@helper
def whitened_forward(
    values: Pointer, x: Pointer, places: Pointer, length: int, out: Pointer
) -> Lanes:
    """out = sd · e, where e = (x + gain · response) · shrinking. Returns −½ Σ e².

    `places` are those of the response, the gain, the shrinking and the sd.
    """
    squares = spread(0.0)
    for i in range(0, length, WIDTH):
        shifted, _, shrinking, sd = _whitening_inputs(values, x, places, i)
        standard = shifted * shrinking
        squares += standard * standard
        store(out, i, standard * sd)
    return -0.5 * squares


@helper
def whitened_backward(
    values: Pointer,
    slopes: Pointer,
    x: Pointer,
    places: Pointer,
    length: int,
    given: Pointer,
    of_x: Pointer,
) -> None:
    of_gain, of_shrinking = advance(slopes, places[1]), advance(slopes, places[2])
    of_sd = advance(slopes, places[3])
    for i in range(0, length, WIDTH):
        shifted, response, shrinking, sd = _whitening_inputs(values, x, places, i)
        standard = shifted * shrinking
        of_standard = load(given, i) * sd - standard
        of_shifted = of_standard * shrinking
        store(of_x, i, load(of_x, i) + of_shifted)
        store(of_gain, i, load(of_gain, i) + of_shifted * response)
        store(of_shrinking, i, load(of_shrinking, i) + of_standard * shifted)
        store(of_sd, i, load(of_sd, i) + load(given, i) * standard)
