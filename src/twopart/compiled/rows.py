"""The contract between a law's compiled log density and the code that sweeps it over rows.

Rows are handled `CHUNK` at a time. A row kernel reads each row's weight and statistics from
`data` and its linear predictors from `buffer`, writes per-row results to `buffer`, and returns
the weighted sum of the log densities.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from twopart.compiled.kernel import DOUBLE, DOUBLES, INTEGER, Kernel, caller, inline
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, advance, load, spread, store, total

CHUNK = 256
# These two size the buffers, and nothing else depends on them.
MOST_PREDICTORS = 5
MOST_STATISTICS = 4

# Offsets into a chunk's `data`: the weight, and then each statistic of the outcome.
WEIGHT, FIRST, SECOND = 0, CHUNK, 2 * CHUNK
DATA_SIZE = (1 + MOST_STATISTICS) * CHUNK

# Offsets into `buffer`.
PREDICTORS = 0
SLOPES = MOST_PREDICTORS * CHUNK  # the derivative by each predictor, times the row's weight
VALUE = 2 * SLOPES  # the row's log density, unweighted
SPARE = VALUE + CHUNK  # two chunks that a kernel may use as it likes
BUFFER_SIZE = SPARE + 2 * CHUNK

# Modes. The second predictor (as a rule, the log dispersion) is often the same in every row. It
# is then given for the first `WIDTH` rows only, and what depends on it alone is computed once.
VARYING, CONSTANT, CONSTANT_NO_SLOPES = range(3)

ROW_SIGNATURE = DOUBLE(DOUBLES, DOUBLES, INTEGER, INTEGER)
call_rows = caller(ROW_SIGNATURE)

# These stand for what `specialise` puts in their place in the sweeps below.
_row: Any = None
_prepare: Any = None
_DISPERSED = True


class RowKernel(Kernel):
    """`has_modes` says that it heeds the mode; otherwise every predictor is given for every row.

    One without `has_slopes` writes values only, and its derivatives are found by differences.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        named_after: Callable[..., Any] | None = None,
        *,
        has_modes: bool = True,
        has_slopes: bool = True,
    ) -> None:
        super().__init__(function, ROW_SIGNATURE, named_after)
        self.has_modes, self.has_slopes = has_modes, has_slopes


def specialise(template: Any, **names: Any) -> Callable[..., Any]:
    """The template, with some of its global names replaced."""
    # A closure would not be cached on disk; a copy of the function with its own globals is.
    return FunctionType(template.__code__, {**template.__globals__, **names})


@inline
def statistic(data: Pointer, k: int) -> Lanes:
    return load(data, FIRST + k * CHUNK)


@inline
def predictor(buffer: Pointer, k: int) -> Lanes:
    return load(buffer, PREDICTORS + k * CHUNK)


@inline
def write_row(data: Pointer, buffer: Pointer, i: int, result: tuple[Lanes, ...]) -> Lanes:
    """Store a log density and its derivative by each predictor. Returns it times the weight."""
    weight = load(data, WEIGHT + i)
    store(buffer, VALUE + i, result[0])
    for k in range(len(result) - 1):
        store(buffer, SLOPES + k * CHUNK + i, weight * result[k + 1])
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


def row_kernel(prepare: Any = _unused) -> Callable[[Callable[..., Any]], RowKernel]:
    """Compile `row(first, second, predictor, prepared) -> (log density, d/d, d/d)`.

    This is the fast form, for two statistics, a predictor and a dispersion. `prepared` is
    `prepare(log_dispersion)`: the work that depends on the dispersion alone. The derivatives are
    by the predictor and by the log dispersion.
    """

    def compiled(row: Callable[..., Any]) -> RowKernel:
        names = {"_row": inline(row), "_prepare": prepare, "_DISPERSED": prepare is not _unused}
        return RowKernel(specialise(_sweep, **names), row)

    return compiled


def _general_sweep(data: Pointer, buffer: Pointer, count: int, mode: int) -> float:
    summed = spread(0.0)
    for i in range(0, count, WIDTH):
        summed += write_row(data, buffer, i, _row(advance(data, i), advance(buffer, i)))
    return total(summed)


def general_kernel(row: Callable[..., Any]) -> RowKernel:
    """Compile `row(data, buffer) -> (log density, its derivative by each predictor…)`.

    It reads as many inputs as it needs, with `statistic(data, k)` and `predictor(buffer, k)`.
    """
    return RowKernel(specialise(_general_sweep, _row=inline(row)), row, has_modes=False)
