"""Products of a column-major matrix, whose columns are `stride` apart, and a vector."""

from twopart.compiled.kernel import helper
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, spread, store, total


@helper
def multiply(out: Pointer, matrix: Pointer, stride: int, rows: int, x: Pointer, count: int) -> None:
    """out = matrix · x, for a padded number of rows."""
    i = 0
    while i + 4 * WIDTH <= rows:
        a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
        for j in range(count):
            column, factor = advance(matrix, j * stride + i), spread(x[j])
            a += load(column, 0) * factor
            b += load(column, WIDTH) * factor
            c += load(column, 2 * WIDTH) * factor
            d += load(column, 3 * WIDTH) * factor
        store(out, i, a)
        store(out, i + WIDTH, b)
        store(out, i + 2 * WIDTH, c)
        store(out, i + 3 * WIDTH, d)
        i += 4 * WIDTH
    while i < rows:
        a = spread(0.0)
        for j in range(count):
            a += load(matrix, j * stride + i) * x[j]
        store(out, i, a)
        i += WIDTH


@helper
def add_projection(
    out: Pointer, matrix: Pointer, stride: int, rows: int, y: Pointer, count: int
) -> None:
    """out += matrixᵀ · y."""
    j = 0
    while j + 4 <= count:
        a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
        columns = advance(matrix, j * stride)
        for i in range(0, rows, WIDTH):
            factor = load(y, i)
            a += load(columns, i) * factor
            b += load(columns, i + stride) * factor
            c += load(columns, i + 2 * stride) * factor
            d += load(columns, i + 3 * stride) * factor
        out[j] += total(a)
        out[j + 1] += total(b)
        out[j + 2] += total(c)
        out[j + 3] += total(d)
        j += 4
    while j < count:
        a = spread(0.0)
        for i in range(0, rows, WIDTH):
            a += load(matrix, j * stride + i) * load(y, i)
        out[j] += total(a)
        j += 1


@helper
def copy(target: Pointer, source: Pointer, count: int) -> None:
    for i in range(0, count, WIDTH):
        store(target, i, load(source, i))


@helper
def clear(target: Pointer, count: int) -> None:
    for i in range(0, count, WIDTH):
        store(target, i, 0.0)
