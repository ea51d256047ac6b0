"""The contract between a law's compiled log density and the code that sweeps it over rows.

Rows are handled `CHUNK` at a time. A row kernel reads each row's weight and statistics from
`data` and its linear predictors from `buffer`, writes per-row results to `buffer`, and returns
the weighted sum of the log densities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from twopart.compiled.kernel import DOUBLE, DOUBLES, INTEGER, Kernel, caller, inline
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, load, spread, store, total

CHUNK = 256

# Offsets into a chunk's `data`: the weight and two statistics of the outcome.
WEIGHT, FIRST, SECOND, DATA_SIZE = (CHUNK * k for k in range(4))
# Offsets into `buffer`: a factor's predictors, then the derivatives by each of them times the
# row's weight, then the row's unweighted log density.
PREDICTORS, SLOPES, VALUE, BUFFER_SIZE = (CHUNK * k for k in (0, 3, 6, 7))

# Modes. The second predictor (the log dispersion) is often the same in every row; what depends
# on it alone is then computed once.
VARYING, CONSTANT, CONSTANT_NO_SLOPES = range(3)

ROW_SIGNATURE = DOUBLE(DOUBLES, DOUBLES, INTEGER, INTEGER)
call_rows = caller(ROW_SIGNATURE)

# These stand for what `row_kernel` puts in their place in `_sweep`.
_row: Any = None
_prepare: Any = None
_DISPERSED = True


@inline
def write_row(data: Pointer, buffer: Pointer, i: int, result: tuple[Lanes, Lanes, Lanes]) -> Lanes:
    weight = load(data, WEIGHT + i)
    store(buffer, VALUE + i, result[0])
    store(buffer, SLOPES + i, weight * result[1])
    store(buffer, SLOPES + CHUNK + i, weight * result[2])
    return weight * result[0]


def _sweep(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    summed = spread(0.0)
    constant = _prepare(load(buffer, CHUNK))
    if mode == CONSTANT_NO_SLOPES:
        for i in range(0, count, WIDTH):
            result = _row(load(data, FIRST + i), load(data, SECOND + i), load(buffer, i), constant)
            summed += load(data, WEIGHT + i) * result[0]
    elif mode == CONSTANT or not _DISPERSED:
        for i in range(0, count, WIDTH):
            result = _row(load(data, FIRST + i), load(data, SECOND + i), load(buffer, i), constant)
            summed += write_row(data, buffer, i, result)
    else:
        for i in range(0, count, WIDTH):
            own = _prepare(load(buffer, CHUNK + i))
            result = _row(load(data, FIRST + i), load(data, SECOND + i), load(buffer, i), own)
            summed += write_row(data, buffer, i, result)
    return total(summed)


@inline
def _unused(log_dispersion: Lanes) -> Lanes:
    return log_dispersion


def specialise(template: Any, named_after: Callable[..., Any], **names: Any) -> Kernel:
    """A kernel of `ROW_SIGNATURE`: the template, with some of its global names replaced."""
    # A closure would not be cached on disk; a copy of the function with its own globals is.
    copy = FunctionType(template.__code__, {**template.__globals__, **names})
    copy.__qualname__ = f"{named_after.__module__.rpartition('.')[2]}{named_after.__name__}"
    return Kernel(copy, ROW_SIGNATURE)


def row_kernel(prepare: Any = _unused) -> Callable[[Callable[..., Any]], Kernel]:
    """Compile `row(first, second, predictor, prepared) -> (log density, d/d, d/d)`.

    `prepared` is `prepare(log_dispersion)`: the work that depends on the dispersion alone. The
    derivatives are by the predictor and by the log dispersion.
    """
    return lambda row: specialise(
        _sweep, row, _row=inline(row), _prepare=prepare, _DISPERSED=prepare is not _unused
    )


@dataclass(frozen=True)
class Factor:
    """One factor of a likelihood: a kernel on some rows, with the parts that it depends on.

    A hurdle has two: a gate on all rows and a body on the positive ones. The sampler leaves out
    terms that depend on the outcome alone.
    """

    kernel: Kernel
    # Whose predictors fill the buffer: the level or a gate; the dispersion; a mixing gate.
    parts: tuple[str, str | None, str | None]
    rows: np.ndarray
    statistics: np.ndarray  # (2, len(rows))
    # The log density is linear in the statistics, so rows that differ only in them are averaged.
    poolable: bool = False
    # The log density is −(first − predictor)² / (2σ²) − second · log σ: least squares applies.
    gaussian: bool = False
    # The first predictor is the level itself, and the kernel is to be given its logarithm.
    identity_link: bool = False
    # Information about the first predictor grows about as the dispersion to this power.
    information_power: float = 0.0
    # Runs after `kernel` on the same buffer and replaces its result: mixes in structural zeros.
    mixer: Kernel | None = None
