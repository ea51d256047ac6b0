"""Running kernels over broadcast arrays, such as rows × draws, without copying them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from twopart.compiled.kernel import (
    DOUBLE,
    DOUBLES,
    INTEGER,
    INTEGERS,
    aligned_zeros,
    helper,
    inline,
    kernel,
    pointer_to,
)
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, advance, load, store
from twopart.compiled.rows import (
    BUFFER_SIZE,
    CHUNK,
    DATA_SIZE,
    FIRST,
    MOST_PREDICTORS,
    MOST_STATISTICS,
    SECOND,
    VALUE,
    VARYING,
    RowKernel,
    call_rows,
    specialise,
)

_INPUTS = MOST_STATISTICS + MOST_PREDICTORS  # they lie one after another in the workspace
_function: Any = None  # stands for the function in `_apply`


@helper
def _flush(
    work: Pointer, places: Pointer, count: int, steps: tuple[int, int], out: Pointer
) -> None:
    for start in range(FIRST, FIRST + _INPUTS * CHUNK, CHUNK):
        for i in range(count, -(-count // WIDTH) * WIDTH):
            work[start + i] = work[start]
    buffer = advance(work, DATA_SIZE)
    for address in steps:
        if address:
            call_rows(address, (work, buffer, count, VARYING))
    for i in range(count):
        out[places[i]] += buffer[VALUE + i]


@kernel(DOUBLE(INTEGER, INTEGER, INTEGERS, INTEGER, INTEGER, DOUBLES, INTEGERS, DOUBLES))
def _accumulate(
    first_step: int,
    second_step: int,
    views: Pointer,
    height: int,
    width: int,
    work: Pointer,
    places: Pointer,
    out: Pointer,
) -> float:
    """`views` has an address and two strides for the mask and then for each input."""
    count, steps = 0, (first_step, second_step)
    for row in range(height):
        mask, mask_stride = pointer_to(views[0] + row * views[1], np.uint8), views[2]
        column = 0 if mask_stride or mask[0] else width
        while column < width:
            start, stop = count, min(width, column + CHUNK - count)
            for j in range(column, stop):
                places[count] = row * width + j
                count += mask[j * mask_stride] != 0
            for k in range(_INPUTS):
                view, target = advance(views, 3 * k + 3), advance(work, FIRST + k * CHUNK)
                if view[0] == 0:
                    continue
                source, stride = pointer_to(view[0] + row * view[1], np.float64), view[2] // 8
                if stride == 0:
                    for i in range(start, count, WIDTH):
                        store(target, min(i, max(start, count - WIDTH)), source[0])
                else:
                    for i in range(start, count):
                        target[i] = source[(places[i] - row * width) * stride]
            column = stop
            # Flushing early leaves room for the whole vectors that are stored above.
            if count > CHUNK - 4 * WIDTH:
                _flush(work, places, count, steps, out)
                count = 0
    if count:
        _flush(work, places, count, steps, out)
    return 0.0


def add_values(
    out: np.ndarray,
    mask: ArrayLike,
    statistics: Sequence[ArrayLike],
    predictors: Sequence[ArrayLike | None],
    kernel: RowKernel,
    mixer: RowKernel | None = None,
) -> None:
    """Add the kernel's value to `out` where the mask is true. The others broadcast to `out`."""
    if out.size == 0:
        return
    width = next((size for size in reversed(out.shape) if size > 1), 1)
    table = (out.size // width, width)
    views = np.zeros((1 + _INPUTS, 3), dtype=np.int64)
    alive, unused = [], [None] * (MOST_STATISTICS - len(statistics))
    for k, given in enumerate([mask, *statistics, *unused, *predictors]):
        if given is not None:
            array = np.require(given, float if k else bool, "A")
            alive.append(np.broadcast_to(array, out.shape).reshape(table))
            views[k] = alive[-1].ctypes.data, *alive[-1].strides
    work, places = aligned_zeros(DATA_SIZE + BUFFER_SIZE), np.empty(CHUNK, dtype=np.int64)
    _accumulate(kernel.address, mixer.address if mixer else 0, views, *table, work, places, out)


def _apply(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    for i in range(0, count, WIDTH):
        first, second = load(data, FIRST + i), load(data, SECOND + i)
        store(buffer, VALUE + i, _function(first, second, load(buffer, i), load(buffer, CHUNK + i)))
    return 0.0


def elementwise(function: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes]) -> Callable[..., Any]:
    """Compile a function of four lanes into `f(mask, a, b, c, d)`, which is 0 off the mask."""
    compiled = RowKernel(specialise(_apply, _function=inline(function)), function)

    def run(mask: ArrayLike, *inputs: ArrayLike) -> np.ndarray:
        out = np.zeros(np.broadcast(mask, *inputs).shape)
        add_values(out, mask, inputs[:2], inputs[2:], compiled)
        return out

    return run
