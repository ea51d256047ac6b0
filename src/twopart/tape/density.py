"""The compiled log density: a tape forward, a sweep over the rows, the tape backward."""

import numpy as np
from numba import types

from twopart.compiled.densities import DENSITY_SIGNATURE, WALL
from twopart.compiled.elementary import exp, expm1, log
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
from twopart.compiled.linear import add_projection, clear, copy, multiply
from twopart.compiled.rows import (
    BUFFER_SIZE,
    CHUNK,
    CONSTANT,
    CONSTANT_NO_SLOPES,
    MOST_PREDICTORS,
    SLOPES,
    VALUE,
    call_rows,
)
from twopart.tape import mixtures
from twopart.tape.mixtures import score_mixture
from twopart.tape.operations import backward, forward

# A program is a header and then its factors, all as integers. These name their fields.
OPERATIONS = 0  # the address of the tape's operations
LIVE, ALL = 1, 2  # how many of them the density needs, and how many a report does
CONSTANTS, VALUES = 3, 4  # the room that each takes in a workspace
STRIDE = 5  # the padded length of a point
BATCH = 6  # how many points share a pass over the rows
FACTORS = 7  # their number
# For each level's own log density, if `LEVELS` is not 0: the levels' first coordinate, where their
# log densities are added up, and how many standard normals each has, with their places' address.
LEVELS, FIRST_LEVEL, HEIGHTS, EFFECTS, STANDARDS = range(8, 13)
HEADER = 13

# A factor of the likelihood.
KERNEL, MIXER = 0, 1  # addresses of row kernels, or 0
STEPS, STEP_COUNT = 2, 3  # of a mixture, which has them in place of a kernel
IDENTITY = 4  # whether the first predictor is the level itself, and the kernel needs its logarithm
MODE = 5
ROWS = 6
DATA, CHUNK_BYTES = 7, 8  # the address of the weights and statistics, and the size of a chunk
EVENTS = 9  # the slot of the gate, if the level is for one event; otherwise 0
LEVEL_OF = 10  # the address of each row's level, or 0
SLOT_COUNT, SLOTS = 11, 12  # a slot for each predictor

# A slot.
USED = 0
COLUMNS, MATRIX, COEFFICIENTS = 1, 2, 3  # dense columns: how many, where, and their coefficients
INDEXED, PLACES = 4, 5  # indexed terms: how many, and where each row's coefficient is
SCALED, ENTRIES = 6, 7  # the last so many of those have entries other than 1
SLOT_SIZE = 8
FACTOR_SIZE = SLOTS + MOST_PREDICTORS * SLOT_SIZE

# Scratch comes before the workspaces: the row kernels' buffer, and then these.
_LEVELS = BUFFER_SIZE  # or the slopes of the number of events; no factor has both
_EARLIER_SLOPES = _LEVELS + CHUNK
_MIXTURE_ROOM = _EARLIER_SLOPES + CHUNK
SCRATCH = _MIXTURE_ROOM + mixtures.ROOM
SINK = 2 * WIDTH  # takes the derivatives of the constants 0 and 1, which rows use like coefficients

_LARGEST_LOG = 600.0
_NUDGE = 1e-4  # of a predictor, to measure how its derivative changes


@inline
def _values(program: Pointer, work: Pointer, k: int) -> Pointer:
    """A workspace is its constants, values, a sink, and the values' derivatives."""
    size = program[CONSTANTS] + 2 * program[VALUES] + SINK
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
    for s in range(factor[SLOT_COUNT]):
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
def _count_events(buffer: Pointer, gate: int, rows: int) -> None:
    """Add the log of the mean number of events to the level, and keep its slope in the gate."""
    for i in range(0, rows, WIDTH):
        minus_log_rate = load(buffer, gate * CHUNK + i)
        rate = exp(-where(minus_log_rate < _LARGEST_LOG, minus_log_rate, _LARGEST_LOG))
        rate = where(rate < 1e300, rate, 1e300)
        chance = -expm1(-where(rate < _LARGEST_LOG, rate, _LARGEST_LOG))
        store(buffer, i, load(buffer, i) + log(rate / chance))
        store(buffer, _LEVELS + i, rate * (1.0 - chance) / chance - 1.0)
        store(buffer, SLOPES + gate * CHUNK + i, 0.0)


@helper
def _score(factor: Pointer, chunk: int, buffer: Pointer, mode: int, wanted: int) -> float:
    """The log likelihood of a chunk whose predictors are in the buffer."""
    rows, levels = _length(factor, chunk), advance(buffer, _LEVELS)
    data = pointer_to(factor[DATA] + chunk * factor[CHUNK_BYTES], np.float64)
    if factor[SLOTS + SLOT_SIZE + USED] and buffer[CHUNK] > _LARGEST_LOG:
        return WALL  # under a vague prior, a shape can wander to the largest number there is
    if factor[IDENTITY]:
        for i in range(0, rows, WIDTH):
            if any_lane(load(buffer, i) <= 0.0):
                return WALL
            store(levels, i, load(buffer, i))
            store(buffer, i, log(load(buffer, i)))
    if factor[EVENTS]:
        _count_events(buffer, factor[EVENTS], rows)
    if factor[KERNEL]:
        result = call_rows(factor[KERNEL], (data, buffer, rows, mode))
    else:
        steps, room = pointer_to(factor[STEPS], np.int64), advance(buffer, _MIXTURE_ROOM)
        result = score_mixture(
            steps, factor[STEP_COUNT], factor[SLOT_COUNT], data, buffer, room, rows, wanted
        )
    if factor[MIXER]:
        result = call_rows(factor[MIXER], (data, buffer, rows, mode))
    if factor[IDENTITY]:
        for i in range(0, rows, WIDTH):
            store(buffer, SLOPES + i, load(buffer, SLOPES + i) / load(levels, i))
    if factor[EVENTS]:
        gate = advance(buffer, SLOPES + factor[EVENTS] * CHUNK)
        for i in range(0, rows, WIDTH):
            store(gate, i, load(gate, i) + load(buffer, SLOPES + i) * load(levels, i))
    return result


@helper
def _distribute(factor: Pointer, chunk: int, buffer: Pointer, slopes: Pointer) -> None:
    """Add the rows' derivatives to those of the coefficients."""
    rows = _length(factor, chunk)
    for s in range(factor[SLOT_COUNT]):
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


@helper
def _start_heights(program: Pointer, values: Pointer) -> None:
    """Each level's log prior."""
    heights, places = advance(values, program[HEIGHTS]), pointer_to(program[STANDARDS], np.int64)
    clear(heights, program[LEVELS])
    for effect in range(program[EFFECTS]):
        for i in range(0, program[LEVELS], WIDTH):
            standard = load(values, places[effect] + i)
            store(heights, i, load(heights, i) - 0.5 * standard * standard)


@helper
def _add_heights(factor: Pointer, chunk: int, buffer: Pointer, heights: Pointer) -> None:
    weights = pointer_to(factor[DATA] + chunk * factor[CHUNK_BYTES], np.float64)
    levels = advance(pointer_to(factor[LEVEL_OF], np.int32), chunk * CHUNK)
    for i in range(min(CHUNK, factor[ROWS] - chunk * CHUNK)):
        heights[levels[i]] += weights[i] * buffer[VALUE + i]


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
    apart = program[VALUES] + SINK
    for first in range(0, count, program[BATCH]):
        batch = min(program[BATCH], count - first)
        for k in range(batch):
            values, point = _values(program, work, k), advance(points, (first + k) * stride)
            results[first + k] = forward(operations, program[LIVE], point, values)
            if program[LEVELS]:
                _start_heights(program, values)
        # Each chunk of rows serves the whole batch while it is in the nearest cache.
        for f in range(program[FACTORS]):
            factor = advance(program, HEADER + f * FACTOR_SIZE)
            mode = factor[MODE]
            if mode == CONSTANT and not (wanted or factor[MIXER] or factor[LEVEL_OF]):
                mode = CONSTANT_NO_SLOPES
            for chunk in range((factor[ROWS] + CHUNK - 1) // CHUNK):
                for k in range(batch):
                    values = _values(program, work, k)
                    _predict(factor, chunk, values, work)
                    results[first + k] += _score(factor, chunk, work, mode, wanted)
                    if factor[LEVEL_OF]:
                        _add_heights(factor, chunk, work, advance(values, program[HEIGHTS]))
                    if wanted:
                        _distribute(factor, chunk, work, advance(values, apart))
        for k in range(batch if wanted else 0):
            values, gradient = _values(program, work, k), advance(gradients, (first + k) * stride)
            clear(gradient, stride)
            point = advance(points, (first + k) * stride)
            backward(operations, program[LIVE], point, values, advance(values, apart), gradient)
        for k in range(batch if program[LEVELS] else 0):
            heights = advance(_values(program, work, k), program[HEIGHTS])
            out = advance(gradients, (first + k) * stride + program[FIRST_LEVEL])
            copy(out, heights, program[LEVELS])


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

    For each chunk, `out` gets the rows' information, then their slopes, then their predictors.
    `caution` keeps the information above that multiple of the slope, which shortens long steps.
    """
    operations, values = pointer_to(program[OPERATIONS], np.int64), _values(program, work, 0)
    factor = advance(program, HEADER + position * FACTOR_SIZE)
    mode, wanted = factor[MODE], np.int64(1)
    predictor, slope = advance(work, s * CHUNK), advance(work, SLOPES + s * CHUNK)
    earlier = advance(work, _EARLIER_SLOPES)
    # A level with the identity link has the outcome's unit, so it is nudged in proportion.
    relative = _NUDGE if factor[IDENTITY] and s == 0 else 0.0
    absolute = _NUDGE - relative
    for k in range(count):
        forward(operations, program[LIVE], advance(points, k * program[STRIDE]), values)
        for chunk in range((factor[ROWS] + CHUNK - 1) // CHUNK):
            rows, sums = _length(factor, chunk), advance(out, 3 * chunk * CHUNK)
            # Scoring may change the predictors in the buffer, so they are made again each time.
            _predict(factor, chunk, values, work)
            _score(factor, chunk, work, mode, wanted)
            _predict(factor, chunk, values, work)
            for i in range(0, rows, WIDTH):
                store(earlier, i, load(slope, i))
                store(predictor, i, load(predictor, i) * (1.0 + relative) + absolute)
            _score(factor, chunk, work, mode, wanted)
            _predict(factor, chunk, values, work)
            for i in range(0, rows, WIDTH):
                here, at = load(earlier, i), load(predictor, i)
                step = at * relative + absolute
                information = (here - load(slope, i)) / step
                least = abs(here) * caution * _NUDGE / step
                information = where(information > least, information, least)
                store(sums, i, load(sums, i) + shares[k] * information)
                store(sums, CHUNK + i, load(sums, CHUNK + i) + shares[k] * here)
                store(sums, 2 * CHUNK + i, load(sums, 2 * CHUNK + i) + at / count)
