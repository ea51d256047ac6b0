"""The compiled log density: a tape forward, a sweep over the rows, the tape backward."""

import numpy as np
from numba import types

from twopart.compiled.elementary import log
from twopart.compiled.kernel import (
    DOUBLE,
    DOUBLES,
    INTEGER,
    INTEGERS,
    helper,
    inline,
    kernel,
    pointer_to,
)
from twopart.compiled.lanes import WIDTH, Pointer, advance, any_lane, gather, load, store, where
from twopart.compiled.linear import add_projection, clear, multiply
from twopart.families.rows import (
    BUFFER_SIZE,
    CHUNK,
    CONSTANT,
    CONSTANT_NO_SLOPES,
    DATA_SIZE,
    SLOPES,
    call_rows,
)
from twopart.posterior.operations import backward, forward
from twopart.sampling.target import DENSITY_SIGNATURE, WALL

# A program: where its operations are, how many the density and the report need, the size of the
# constants and of the values, a point's padded length, workspaces in a batch, and its factors.
OPERATIONS, LIVE, ALL, CONSTANTS, VALUES, STRIDE, BATCH, FACTORS, HEADER = range(9)
# A factor, which ends with a slot for each of three predictors.
KERNEL, MIXER, IDENTITY, MODE, ROWS, DATA, SLOTS = range(7)
# A slot: dense columns and their coefficients; then indexed ones, the last few with values.
COLUMNS, MATRIX, COEFFICIENTS, INDEXED, PLACES, SCALED, ENTRIES, USED, SLOT_SIZE = range(9)
FACTOR_SIZE = SLOTS + 3 * SLOT_SIZE
_LARGEST_LOG = 600.0
SCRATCH = BUFFER_SIZE + 2 * CHUNK  # comes before the workspaces


@inline
def _values(program: Pointer, work: Pointer, k: int) -> Pointer:
    """A workspace is its constants, values, one spare vector, and the values' derivatives."""
    size = program[CONSTANTS] + 2 * program[VALUES] + WIDTH
    return advance(work, SCRATCH + k * size + program[CONSTANTS])


@inline
def _length(factor: Pointer, chunk: int) -> int:
    return min(CHUNK, (factor[ROWS] - chunk * CHUNK + WIDTH - 1) & -WIDTH)


@inline
def _indexed(slot: Pointer, chunk: int, term: int) -> tuple[Pointer, Pointer, bool]:
    """An indexed term's places in a chunk, its entries, and whether it has any."""
    places = advance(pointer_to(slot[PLACES], np.int32), (chunk * slot[INDEXED] + term) * CHUNK)
    own = term - (slot[INDEXED] - slot[SCALED])
    entries = pointer_to(slot[ENTRIES] + (chunk * slot[SCALED] + own) * CHUNK * 8, np.float64)
    return places, entries, own >= 0


@helper
def _predict(factor: Pointer, chunk: int, values: Pointer, buffer: Pointer) -> None:
    for s in range(3):
        slot, out = advance(factor, SLOTS + s * SLOT_SIZE), advance(buffer, s * CHUNK)
        if not slot[USED]:
            continue
        rows = WIDTH if s == 1 and factor[MODE] == CONSTANT else _length(factor, chunk)
        matrix = advance(pointer_to(slot[MATRIX], np.float64), chunk * slot[COLUMNS] * CHUNK)
        multiply(out, matrix, CHUNK, rows, advance(values, slot[COEFFICIENTS]), slot[COLUMNS])
        for t in range(slot[INDEXED]):
            places, entries, scaled = _indexed(slot, chunk, t)
            for i in range(0, rows, WIDTH):
                term = gather(values, places, i)
                if scaled:
                    term *= load(entries, i)
                store(out, i, load(out, i) + term)


@helper
def _score(factor: Pointer, chunk: int, buffer: Pointer, mode: int) -> float:
    """The log likelihood of a chunk whose predictors are in the buffer."""
    rows, data = (
        _length(factor, chunk),
        pointer_to(factor[DATA] + chunk * DATA_SIZE * 8, np.float64),
    )
    levels = advance(buffer, BUFFER_SIZE)
    if factor[SLOTS + SLOT_SIZE + USED] and buffer[CHUNK] > _LARGEST_LOG:
        return WALL  # under a vague prior, a shape can wander to the largest number there is
    if factor[IDENTITY]:
        for i in range(0, rows, WIDTH):
            if any_lane(load(buffer, i) <= 0.0):
                return WALL
            store(levels, i, load(buffer, i))
            store(buffer, i, log(load(buffer, i)))
    result = call_rows(factor[KERNEL], (data, buffer, rows, mode))
    if factor[MIXER]:
        result = call_rows(factor[MIXER], (data, buffer, rows, mode))
    if factor[IDENTITY]:
        for i in range(0, rows, WIDTH):
            store(buffer, SLOPES + i, load(buffer, SLOPES + i) / load(levels, i))
    return result


@helper
def _distribute(factor: Pointer, chunk: int, buffer: Pointer, slopes: Pointer) -> None:
    """Add the rows' derivatives to those of the coefficients."""
    rows = _length(factor, chunk)
    for s in range(3):
        slot, given = advance(factor, SLOTS + s * SLOT_SIZE), advance(buffer, SLOPES + s * CHUNK)
        matrix = advance(pointer_to(slot[MATRIX], np.float64), chunk * slot[COLUMNS] * CHUNK)
        out = advance(slopes, slot[COEFFICIENTS])
        add_projection(out, matrix, CHUNK, rows, given, slot[COLUMNS])
        for t in range(slot[INDEXED]):
            places, entries, scaled = _indexed(slot, chunk, t)
            real = min(rows, factor[ROWS] - chunk * CHUNK)
            if not scaled:
                for i in range(real):
                    slopes[places[i]] += given[i]
            else:
                for i in range(real):
                    slopes[places[i]] += given[i] * entries[i]


@kernel(DENSITY_SIGNATURE)
def log_density(
    program: Pointer,
    work: Pointer,
    points: Pointer,
    count: int,
    results: Pointer,
    gradients: Pointer,
    wanted: int,
) -> None:
    operations, stride = pointer_to(program[OPERATIONS], np.int64), program[STRIDE]
    apart = program[VALUES] + WIDTH
    for first in range(0, count, program[BATCH]):
        batch = min(program[BATCH], count - first)
        for k in range(batch):
            values, point = _values(program, work, k), advance(points, (first + k) * stride)
            results[first + k] = forward(operations, program[LIVE], point, values)
        # Each chunk of rows serves the whole batch while it is in the nearest cache.
        for f in range(program[FACTORS]):
            factor = advance(program, HEADER + f * FACTOR_SIZE)
            mode = factor[MODE]
            if mode == CONSTANT and not wanted and not factor[MIXER]:
                mode = CONSTANT_NO_SLOPES
            for chunk in range((factor[ROWS] + CHUNK - 1) // CHUNK):
                for k in range(batch):
                    values = _values(program, work, k)
                    _predict(factor, chunk, values, work)
                    results[first + k] += _score(factor, chunk, work, mode)
                    if wanted:
                        _distribute(factor, chunk, work, advance(values, apart))
        for k in range(batch if wanted else 0):
            values, gradient = _values(program, work, k), advance(gradients, (first + k) * stride)
            clear(gradient, stride)
            backward(operations, program[LIVE], values, advance(values, apart), gradient)


@kernel(types.void(INTEGERS, DOUBLES, DOUBLES, INTEGER, INTEGERS, INTEGER, DOUBLES))
def read_values(
    program: Pointer,
    work: Pointer,
    points: Pointer,
    count: int,
    places: Pointer,
    width: int,
    out: Pointer,
) -> None:
    """The values at some places of the workspace, for each point."""
    operations, values = pointer_to(program[OPERATIONS], np.int64), _values(program, work, 0)
    for k in range(count):
        forward(operations, program[ALL], advance(points, k * program[STRIDE]), values)
        for j in range(width):
            out[k * width + j] = values[places[j]]


@kernel(types.void(INTEGERS, DOUBLES, DOUBLES, INTEGER, INTEGER, INTEGER, DOUBLES, DOUBLE, DOUBLES))
def linearise(
    program: Pointer,
    work: Pointer,
    points: Pointer,
    count: int,
    position: int,
    s: int,
    shares: Pointer,
    caution: float,
    out: Pointer,
) -> None:
    """Average over points a normal approximation to each row's likelihood in one predictor.

    For each chunk, `out` gets the rows' information, and then information × working response.
    `caution` keeps the information above that multiple of the slope, which shortens long steps.
    """
    operations, values = pointer_to(program[OPERATIONS], np.int64), _values(program, work, 0)
    factor, lower = (
        advance(program, HEADER + position * FACTOR_SIZE),
        advance(work, SCRATCH - CHUNK),
    )
    own, slope = advance(work, s * CHUNK), advance(work, SLOPES + s * CHUNK)
    relative = 1e-4 * (factor[IDENTITY] and s == 0)
    absolute, mode = 1e-4 - relative, factor[MODE]
    for k in range(count):
        forward(operations, program[LIVE], advance(points, k * program[STRIDE]), values)
        for chunk in range((factor[ROWS] + CHUNK - 1) // CHUNK):
            rows, sums = _length(factor, chunk), advance(out, 2 * chunk * CHUNK)
            _predict(factor, chunk, values, work)
            _score(factor, chunk, work, mode)
            _predict(factor, chunk, values, work)
            for i in range(0, rows, WIDTH):
                store(lower, i, load(slope, i))
                store(own, i, load(own, i) * (1.0 + relative) + absolute)
            _score(factor, chunk, work, mode)
            _predict(factor, chunk, values, work)
            for i in range(0, rows, WIDTH):
                here, at = load(lower, i), load(own, i)
                step = at * relative + absolute
                information, least = (
                    (here - load(slope, i)) / step,
                    abs(here) * caution * 1e-4 / step,
                )
                information = where(information > least, information, least)
                store(sums, i, load(sums, i) + shares[k] * information)
                store(
                    sums, CHUNK + i, load(sums, CHUNK + i) + shares[k] * (here + information * at)
                )
