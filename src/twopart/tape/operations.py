"""The compiled interpreter of a tape: values forward, derivatives backward.

A workspace holds constants at negative offsets and computed values from 0. A scalar fills all the
lanes of one vector, and its derivative is the sum of its lanes' derivatives.
"""

import numpy as np

from twopart.compiled.elementary import exp, log, softplus
from twopart.compiled.kernel import helper, inline, pointer_to
from twopart.compiled.lanes import (
    WIDTH,
    Pointer,
    advance,
    gather,
    load,
    spread,
    sqrt,
    store,
    total,
)
from twopart.compiled.linear import add_projection, clear, copy, multiply
from twopart.tape.joint import joint_backward, joint_forward
from twopart.tape.single import single_backward, single_forward
from twopart.tape.structured import (
    lattice_backward,
    lattice_forward,
    scan_backward,
    scan_forward,
    whitened_backward,
    whitened_forward,
)

FMA, SUM, SCALAR, VECTOR, GATHER, DENSE, SPARSE, SCAN, SINGLE, WHITENED, JOINT, LATTICE = range(12)
EXP, LOG, RSQRT, SOFTPLUS = range(12, 16)
# An operation is: code, result, padded length, three operands, and a mask for each operand that
# is all ones for a vector and 0 for a scalar. A matrix's address and size stand in for operands.
# Last come the places of the derivatives of the result and of the three operands.
CODE, RESULT, LENGTH, OPERANDS, SLOPES, FIELDS = 0, 1, 2, (3, 4, 5), 9, 13
IS_VECTOR, IS_SCALAR = -1, 0
IS_IN_POINT = 8  # the field that says so of the first operand of WHITENED
ZERO, ONE = -WIDTH, -2 * WIDTH  # constants of every tape


@helper
def forward(operations: Pointer, count: int, point: Pointer, values: Pointer) -> float:
    """Returns what the SUM operations add up to."""
    summed = spread(0.0)
    for k in range(count):
        op = advance(operations, k * FIELDS)
        code, out, length, a = op[0], advance(values, op[1]), op[2], advance(values, op[3])
        if code <= SUM:
            b, c = advance(values, op[4]), advance(values, op[5])
            in_a, in_b, in_c = op[6], op[7], op[8]
            if code == FMA:
                for i in range(0, length, WIDTH):
                    store(out, i, load(a, i & in_a) * load(b, i & in_b) + load(c, i & in_c))
            else:
                for i in range(0, length, WIDTH):
                    summed += load(a, i & in_a) * load(b, i & in_b) * load(c, i)
        elif code == SCALAR:
            store(out, 0, point[op[3]])
        elif code == VECTOR:
            copy(out, advance(point, op[3]), length)
        elif code == GATHER:
            for i in range(0, length, WIDTH):
                store(out, i, gather(values, pointer_to(op[4], np.int32), i))
        elif code == DENSE:
            multiply(out, pointer_to(op[4], np.float64), length, length, a, op[5])
        elif code == SPARSE:
            entries, places = pointer_to(op[4], np.float64), pointer_to(op[6], np.int32)
            clear(out, length)
            for i in range(op[5]):
                out[places[2 * i]] += entries[i] * a[places[2 * i + 1]]
        elif code == SCAN:
            clear(out, length)
            scan_forward(out, a, advance(values, op[4]), advance(values, op[5]), op[6], op[7])
        elif code == SINGLE:
            summed += single_forward(op, point, values)
        elif code == WHITENED:
            source = advance(point, op[3]) if op[IS_IN_POINT] else a
            summed += whitened_forward(values, source, advance(op, 4), length, out)
        elif code == JOINT:
            summed += joint_forward(op, values, out)
        elif code == LATTICE:
            for i in range(op[8]):  # some coefficients are laid over the others
                a[pointer_to(op[7], np.int64)[i]] = values[op[6] + i]
            lattice_forward(pointer_to(op[4], np.int64), a, advance(values, op[5]), out)
        else:
            for i in range(0, length, WIDTH):
                x = load(a, i)
                if code == EXP:
                    store(out, i, exp(x))
                elif code == LOG:
                    store(out, i, log(x))
                elif code == RSQRT:
                    store(out, i, 1.0 / sqrt(x))
                else:
                    value, slope = softplus(x)
                    store(out, i, value)
                    store(out, length + i, slope)
    return total(summed)


@inline
def _push(
    slopes: Pointer, at: int, own: int, given: Pointer, by: Pointer, in_by: int, length: int
) -> None:
    """Add given × by to the derivative of an operand, unless it is a constant."""
    if at < 0:
        return
    if own:
        for i in range(0, length, WIDTH):
            store(slopes, at + i, load(slopes, at + i) + load(given, i) * load(by, i & in_by))
    else:
        summed = load(slopes, at)
        for i in range(0, length, WIDTH):
            summed += load(given, i) * load(by, i & in_by)
        store(slopes, at, summed)


@helper
def backward(
    operations: Pointer,
    count: int,
    point: Pointer,
    values: Pointer,
    slopes: Pointer,
    gradient: Pointer,
) -> None:
    """Leaves `slopes` all zero again, as it has to be before the next pass."""
    one = advance(values, ONE)
    for k in range(count - 1, -1, -1):
        op = advance(operations, k * FIELDS)
        code, given, length, at = op[0], advance(slopes, op[SLOPES]), op[2], op[3]
        to = op[SLOPES + 1]
        if code <= SUM:
            if code == SUM:
                given = advance(values, op[5])
            else:
                _push(slopes, op[SLOPES + 3], op[8], given, one, 0, length)
            _push(slopes, to, op[6], given, advance(values, op[4]), op[7], length)
            _push(slopes, op[SLOPES + 2], op[7], given, advance(values, at), op[6], length)
        elif code == SCALAR:
            gradient[at] += total(load(given, 0))
        elif code == VECTOR:
            _push(gradient, at, -1, given, one, 0, length)
        elif code == GATHER:
            places = pointer_to(op[4], np.int32)
            for i in range(op[5]):
                slopes[places[i]] += given[i]
        elif code == DENSE:
            matrix = pointer_to(op[4], np.float64)
            add_projection(advance(slopes, to), matrix, length, length, given, op[5])
        elif code == SPARSE:
            entries, places = pointer_to(op[4], np.float64), pointer_to(op[6], np.int32)
            for i in range(op[5]):
                slopes[to + places[2 * i + 1]] += entries[i] * given[places[2 * i]]
        elif code == SCAN:
            scan_backward(values, slopes, advance(op, RESULT), op[6], op[7])
        elif code == SINGLE:
            single_backward(op, values, slopes, gradient)
        elif code == WHITENED:
            x = advance(point if op[IS_IN_POINT] else values, at)
            of_x = advance(gradient, at) if op[IS_IN_POINT] else advance(slopes, to)
            whitened_backward(values, slopes, x, advance(op, 4), length, given, of_x)
        elif code == JOINT:
            joint_backward(op, values, slopes, op[RESULT], to)
        elif code == LATTICE:
            table = pointer_to(op[4], np.int64)
            lattice_backward(table, given, advance(values, op[5]), advance(slopes, to))
            for i in range(op[8]):
                at = to + pointer_to(op[7], np.int64)[i]
                slopes[op[6] + i] += slopes[at]
                slopes[at] = 0.0
        else:
            for i in range(0, length, WIDTH):
                slope = load(values, op[1] + i)
                if code == LOG:
                    slope = 1.0 / load(values, at + i)
                elif code == RSQRT:
                    slope = -0.5 * slope * slope * slope
                elif code == SOFTPLUS:
                    slope = load(values, op[1] + length + i)
                store(slopes, to + i, load(slopes, to + i) + load(given, i) * slope)
        if code != SUM:
            clear(given, length)
