"""Whitening a few dozen coefficients together, by a Cholesky factor that follows their sds.

The coefficients are c = s · z for standard normal z, and the data add p·c − ½ cᵀ·H·c to the log
density. With L·Lᵀ = I + s·H·s and R = L⁻¹, the sampler moves x in z = Rᵀ·(x + R·(s · p)).
Several slices, each with its own x and p, share the one factor.
"""

import math

import numpy as np

from twopart.compiled.kernel import helper, inline, pointer_to
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, advance, load, spread, store
from twopart.compiled.linear import add_projection, clear, multiply
from twopart.tape.structured import SETTING, product

# Fields of the operation, after its code, result, length and x.
LENGTH, X, SDS, PULLS, INFORMATION, SIZE = range(2, 8)
# Its room holds these for all the slices, then these square matrices, and then two spare vectors.
_Z, _MEAN, VECTORS = 1, 2, 3  # after c
_UPPER, _INVERSE, _BY_FACTOR, _PRODUCT, MATRICES = range(5)


@inline
def _matrix(op: Pointer, out: Pointer, which: int) -> Pointer:
    return advance(out, VECTORS * op[LENGTH] + which * op[SIZE] * op[SIZE])


@helper
def _factorise(upper: Pointer, inverse: Pointer, size: int, spare: Pointer) -> float:
    """Eliminate down the rows of [A | I], which leaves [Lᵀ | R]. Returns log det L.

    Each row takes all those above it at once, so that it is written only once.
    """
    logarithm, factors, taken = 0.0, spare, advance(spare, size)
    for j in range(size):
        row, other, first = advance(upper, j * size), advance(inverse, j * size), j & -WIDTH
        for i in range(j):
            factors[i] = upper[i * size + j]
        multiply(taken, advance(upper, first), size, size - first, factors, j)
        shrinking, other[j] = 1.0 / math.sqrt(row[j] - taken[j - first]), 1.0
        logarithm -= math.log(shrinking)
        for k in range(first, size, WIDTH):
            store(row, k, (load(row, k) - load(taken, k - first)) * shrinking)
        for k in range(j):
            row[k] = 0.0
        for start in range(0, j + 1, 4 * WIDTH):  # R's rows above `start` are 0 from there on
            width, above = min(4 * WIDTH, size - start), advance(inverse, start * size + start)
            multiply(taken, above, size, width, advance(factors, start), j - start)
            for k in range(0, width, WIDTH):
                store(other, start + k, (load(other, start + k) - load(taken, k)) * shrinking)
    return logarithm


@helper
def joint_forward(op: Pointer, values: Pointer, out: Pointer) -> Lanes:
    """Returns the prior's log density, with the log of the change in volume."""
    size, length, sds = op[SIZE], op[LENGTH], advance(values, op[SDS])
    upper, inverse = _matrix(op, out, _UPPER), _matrix(op, out, _INVERSE)
    information, spare = pointer_to(op[INFORMATION], np.float64), _matrix(op, out, MATRICES)
    clear(inverse, size * size)
    for j in range(size):
        for k in range(0, size, WIDTH):
            store(upper, j * size + k, load(information, j * size + k) * load(sds, k) * sds[j])
        upper[j * size + j] += 1.0
    summed = spread(-_factorise(upper, inverse, size, spare) * (length // size) / WIDTH)
    for at in range(0, length, size):
        z, mean = advance(out, _Z * length + at), advance(out, _MEAN * length + at)
        for k in range(0, size, WIDTH):
            store(spare, k, load(sds, k) * load(values, op[PULLS] + at + k))
        clear(mean, size)
        add_projection(mean, inverse, size, size, spare, size)
        for k in range(0, size, WIDTH):
            store(spare, k, load(mean, k) + load(values, op[X] + at + k))
        multiply(z, inverse, size, size, spare, size)
        for k in range(0, size, WIDTH):
            summed -= 0.5 * load(z, k) * load(z, k)
            store(out, at + k, load(z, k) * load(sds, k))
    return summed


@helper
def _through_factor(op: Pointer, sds: Pointer, out: Pointer, of_sds: Pointer) -> None:
    """From the lower triangle of Lᵀ · (the derivative by L), to that by the sds (Murray, 2016)."""
    size, by_factor = op[SIZE], _matrix(op, out, _BY_FACTOR)
    upper, inverse = _matrix(op, out, _UPPER), _matrix(op, out, _INVERSE)
    for i in range(size):
        by_factor[i * size + i] -= op[LENGTH] // size
        for j in range(i):
            by_factor[j * size + i] = by_factor[i * size + j]
    both = _matrix(op, out, _PRODUCT)
    product(both, by_factor, inverse, size, size, size, SETTING)
    for k in range(0, size, WIDTH):
        summed = spread(0.0)
        for at in range(k, size * size, size):
            summed += load(both, at) * (load(upper, at) - load(inverse, at))
        store(of_sds, k, load(of_sds, k) + summed / load(sds, k))


@helper
def joint_backward(op: Pointer, values: Pointer, slopes: Pointer, result: int, to: int) -> None:
    size, length, out = op[SIZE], op[LENGTH], advance(values, result)
    sds, of_sds = advance(values, op[SDS]), advance(slopes, op[SDS])
    inverse, by_factor = _matrix(op, out, _INVERSE), _matrix(op, out, _BY_FACTOR)
    spare = _matrix(op, out, MATRICES)
    of_x = advance(spare, size)
    clear(by_factor, size * size)
    for at in range(0, length, size):
        z, mean = advance(out, _Z * length + at), advance(out, _MEAN * length + at)
        given, x = advance(slopes, result + at), advance(values, op[X] + at)
        for k in range(0, size, WIDTH):
            store(spare, k, load(given, k) * load(sds, k) - load(z, k))
        clear(of_x, size)
        add_projection(of_x, inverse, size, size, spare, size)
        multiply(spare, inverse, size, size, of_x, size)
        for k in range(0, size, WIDTH):
            pull = op[PULLS] + at + k
            through = load(given, k) * load(z, k) + load(spare, k) * load(values, pull)
            store(of_sds, k, load(of_sds, k) + through)
            store(slopes, pull, load(slopes, pull) + load(spare, k) * load(sds, k))
            store(slopes, to + at + k, load(slopes, to + at + k) + load(of_x, k))
        for i in range(size):
            row, moved, own = advance(by_factor, i * size), x[i] + mean[i], of_x[i]
            for k in range(0, i + 1, WIDTH):
                store(row, k, load(row, k) - moved * load(of_x, k) - own * load(mean, k))
    _through_factor(op, sds, out, of_sds)
