"""The compiled likelihood of rows that can have come about in several ways.

A cell such as <0.05 is a true zero, or else a small positive value. Each way is a product of
steps, each step is a row kernel, and the ways' probabilities add up.
"""

from twopart.compiled.elementary import softplus
from twopart.compiled.kernel import helper
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, spread, store, total, where
from twopart.compiled.linear import clear, copy
from twopart.compiled.rows import (
    BUFFER_SIZE,
    CHUNK,
    DATA_SIZE,
    FIRST,
    MOST_PREDICTORS,
    SLOPES,
    VALUE,
    VARYING,
    WEIGHT,
    call_rows,
)

# A step: its kernel and whether that gives derivatives; which of the row's statistics it reads;
# whether it is the last of its way; and for each of its inputs, the row's predictor or −1.
KERNEL, HAS_SLOPES, FIRST_STATISTIC, STATISTICS, ENDS_WAY, INPUT_COUNT, INPUTS = range(7)
STEP_SIZE = INPUTS + MOST_PREDICTORS

# The room that this needs: one step's data and buffer, then a buffer for one way's sums.
_STEP_BUFFER, _WAY = DATA_SIZE, DATA_SIZE + BUFFER_SIZE
ROOM = _WAY + BUFFER_SIZE

# Central differences over this step are right to about nine digits. A gradient only steers the
# sampler: what it accepts depends on the values, so the posterior stays exact.
_DIFFERENCE = 1e-5


@helper
def _fill_inputs(step: Pointer, buffer: Pointer, inner: Pointer, rows: int) -> None:
    for k in range(step[INPUT_COUNT]):
        if step[INPUTS + k] >= 0:
            copy(advance(inner, k * CHUNK), advance(buffer, step[INPUTS + k] * CHUNK), rows)


@helper
def _difference(step: Pointer, buffer: Pointer, room: Pointer, rows: int) -> None:
    """Fill in the step's derivatives from its values on either side."""
    inner = advance(room, _STEP_BUFFER)
    for k in range(step[INPUT_COUNT]):
        if step[INPUTS + k] < 0:
            continue
        given, moved = advance(buffer, step[INPUTS + k] * CHUNK), advance(inner, k * CHUNK)
        slopes = advance(inner, SLOPES + k * CHUNK)
        clear(slopes, rows)
        for shift in (_DIFFERENCE, -_DIFFERENCE):
            for i in range(0, rows, WIDTH):
                store(moved, i, load(given, i) + shift)
            call_rows(step[KERNEL], (room, inner, rows, VARYING))
            for i in range(0, rows, WIDTH):
                store(slopes, i, load(slopes, i) + load(inner, VALUE + i) * (0.5 / shift))
        copy(moved, given, rows)


@helper
def _add(target: Pointer, source: Pointer, rows: int) -> None:
    for i in range(0, rows, WIDTH):
        store(target, i, load(target, i) + load(source, i))


@helper
def _take_step(
    step: Pointer, data: Pointer, buffer: Pointer, room: Pointer, rows: int, wanted: int
) -> None:
    """Add the step's log probability and its derivatives to those of the way."""
    inner, way = advance(room, _STEP_BUFFER), advance(room, _WAY)
    for k in range(step[STATISTICS]):
        given = advance(data, FIRST + (step[FIRST_STATISTIC] + k) * CHUNK)
        copy(advance(room, FIRST + k * CHUNK), given, rows)
    _fill_inputs(step, buffer, inner, rows)
    if wanted and not step[HAS_SLOPES]:
        _difference(step, buffer, room, rows)
    call_rows(step[KERNEL], (room, inner, rows, VARYING))
    _add(advance(way, VALUE), advance(inner, VALUE), rows)
    for k in range(step[INPUT_COUNT]):
        if step[INPUTS + k] >= 0:
            slopes = advance(way, SLOPES + step[INPUTS + k] * CHUNK)
            _add(slopes, advance(inner, SLOPES + k * CHUNK), rows)


@helper
def _join(way: Pointer, buffer: Pointer, rows: int, predictors: int) -> None:
    """Add the way's probability to the total. Derivatives are averaged by the ways' shares."""
    for i in range(0, rows, WIDTH):
        before, own = load(buffer, VALUE + i), load(way, VALUE + i)
        gain, lesser_share = softplus(-abs(own - before))
        store(buffer, VALUE + i, where(own > before, own, before) + gain)
        share = where(own > before, 1.0 - lesser_share, lesser_share)
        for k in range(predictors):
            at = SLOPES + k * CHUNK + i
            # A way with no chance may have no derivative either.
            earlier = where(share == 1.0, 0.0, (1.0 - share) * load(buffer, at))
            store(buffer, at, earlier + where(share == 0.0, 0.0, share * load(way, at)))


@helper
def _reset(buffer: Pointer, rows: int, predictors: int, value: float) -> None:
    for i in range(0, rows, WIDTH):
        store(buffer, VALUE + i, value)
    for k in range(predictors):
        clear(advance(buffer, SLOPES + k * CHUNK), rows)


@helper
def score_mixture(
    steps: Pointer,
    step_count: int,
    predictors: int,
    data: Pointer,
    buffer: Pointer,
    room: Pointer,
    rows: int,
    wanted: int,
) -> float:
    """Like a row kernel. Derivatives are right only if they are `wanted`."""
    way = advance(room, _WAY)
    for i in range(0, rows, WIDTH):
        store(room, WEIGHT + i, 1.0)
    _reset(buffer, rows, predictors, -1e300)
    _reset(way, rows, predictors, 0.0)
    for s in range(step_count):
        step = advance(steps, s * STEP_SIZE)
        _take_step(step, data, buffer, room, rows, wanted)
        if step[ENDS_WAY]:
            _join(way, buffer, rows, predictors)
            _reset(way, rows, predictors, 0.0)
    summed = spread(0.0)
    for i in range(0, rows, WIDTH):
        weight = load(data, WEIGHT + i)
        summed += weight * load(buffer, VALUE + i)
        for k in range(predictors):
            at = SLOPES + k * CHUNK + i
            store(buffer, at, weight * load(buffer, at))
    return total(summed)
