"""One kernel from columns to predictors, to a quantity, to its weighted sums over rows.

The quantity is the family's own NumPy code, traced. The kernel takes a tile of draws at a time
through all the rows, so nothing of the size of rows × draws is made.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from twopart.compiled.kernel import (
    DOUBLE,
    DOUBLES,
    INTEGER,
    INTEGERS,
    aligned_zeros,
    helper,
    kernel,
    pointer_to,
)
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, padded, spread, store, total
from twopart.compiled.linear import copy, multiply
from twopart.compiled.tracing import INPUT, Traced, Untraceable, take_step

_TILE = 128  # draws. The workspace is a row of slots, each for one tile: constants first
_MOST_CONSTANTS = 2**23  # values
# An input is columns × coefficients, plus some lookups.
_COLUMNS, _COUNT, _COEFFICIENTS, _LOOKUPS, _LOOKUP_COUNT, _INPUT_SIZE = range(6)
_TABLE, _IS_SINGLE, _INDEX, _ENTRIES, _LOOKUP_SIZE = range(5)
_STEP_SIZE = 5  # its code, the slot of its result, and those of three operands


class Lookup(NamedTuple):
    """Each row adds its entry × its own row of the table, which is (column, draw)."""

    table: np.ndarray
    columns: np.ndarray
    entries: np.ndarray

    def packed(self) -> "Lookup":
        index = np.maximum(self.columns, 0, dtype=np.int64)  # a row with no column has no entry
        return Lookup(self.table, index, np.ascontiguousarray(self.entries, float))


class Given(NamedTuple):
    """What some rows give to one input."""

    columns: np.ndarray  # (row, column)
    lookups: list[Lookup]


@helper
def _look_up(lookup: Pointer, row: int, first: int, draws: int, out: Pointer) -> None:
    at = pointer_to(lookup[_INDEX], np.int64)[row] * draws + first
    entry, size = pointer_to(lookup[_ENTRIES], np.float64)[row], min(_TILE, draws - first)
    if lookup[_IS_SINGLE]:
        singles = advance(pointer_to(lookup[_TABLE], np.float32), at)
        for i in range(size):
            out[i] += entry * singles[i]
    else:
        doubles = advance(pointer_to(lookup[_TABLE], np.float64), at)
        for i in range(size):
            out[i] += entry * doubles[i]


@helper
def _predict(given: Pointer, row: int, first: int, draws: int, out: Pointer) -> None:
    stride, count = -(-draws // WIDTH) * WIDTH, given[_COUNT]
    columns = advance(pointer_to(given[_COLUMNS], np.float64), row * count)
    coefficients = advance(pointer_to(given[_COEFFICIENTS], np.float64), first)
    multiply(out, coefficients, stride, min(_TILE, stride - first), columns, count)
    for k in range(given[_LOOKUP_COUNT]):
        lookup = advance(pointer_to(given[_LOOKUPS], np.int64), k * _LOOKUP_SIZE)
        _look_up(lookup, row, first, draws, out)
    for i in range(draws - first, min(_TILE, stride - first)):  # the padding
        out[i] = out[i - 1]


def _addresses(lookups: list[Lookup]) -> np.ndarray:
    assert all(each.table.flags.c_contiguous for each in lookups)
    fields = (
        [table.ctypes.data, table.dtype == np.float32, index.ctypes.data, entries.ctypes.data]
        for table, index, entries in lookups
    )
    return np.array(list(fields), np.int64)


@kernel(DOUBLE(*[INTEGERS] * 3, *[DOUBLES] * 4, *[INTEGER] * 4))
def _sums(
    steps: Pointer,
    inputs: Pointer,
    targets: Pointer,
    shares: Pointer,
    constants: Pointer,
    work: Pointer,
    out: Pointer,
    step_count: int,
    constant_count: int,
    rows: int,
    draws: int,
) -> float:
    """Returns 0 if every value was finite. `targets`, the rows of `out`, are in order."""
    stride, check = -(-draws // WIDTH) * WIDTH, spread(0.0)
    result = advance(work, steps[(step_count - 1) * _STEP_SIZE + 1])
    for first in range(0, stride, _TILE):
        size = min(_TILE, stride - first)
        for k in range(constant_count):
            copy(advance(work, k * _TILE), advance(constants, k * stride + first), size)
        for row in range(rows):
            for k in range(step_count):
                step = advance(steps, k * _STEP_SIZE)
                made = advance(work, step[1])
                if step[0] == INPUT:
                    _predict(advance(inputs, step[2] * _INPUT_SIZE), row, first, draws, made)
                else:
                    a, b, c = advance(work, step[2]), advance(work, step[3]), advance(work, step[4])
                    take_step(step[0], a, b, c, made, size)
            sums = advance(out, targets[row] * stride + first)
            begun = row > 0 and targets[row] == targets[row - 1]
            for i in range(0, size, WIDTH):
                value = shares[row] * load(result, i)
                store(sums, i, value + load(sums, i) if begun else value)
            if row == rows - 1 or targets[row] != targets[row + 1]:
                for i in range(0, size, WIDTH):
                    check += 0.0 * load(sums, i)
    return total(check)


def _by_draw(rows: list[Any], draws: int) -> np.ndarray:
    """As (row, padded draw). The last draw fills the padding, which so stays harmless."""
    table = aligned_zeros(len(rows) * padded(draws)).reshape(len(rows), padded(draws))
    for own, values in zip(table, rows, strict=True):
        own[:draws] = values
    table[:, draws:] = table[:, draws - 1 : draws]
    return table


def _needed(result: Traced) -> list[Traced]:
    """The steps that lead to it, in order."""
    wanted, steps = {id(result)}, []
    for step in reversed(result.made.values()):
        if id(step) in wanted:
            steps.append(step)
            wanted.update(map(id, step.operands))
    return steps[::-1]


def _constants(steps: list[Traced]) -> list[Any]:
    operands = (each for step in steps if step.code != INPUT for each in step.operands)
    return list({id(each): each for each in operands if not isinstance(each, Traced)}.values())


def _table(steps: list[Traced], constants: list[Any]) -> np.ndarray:
    """A step's slot is given to another once the last step that reads it has been taken."""
    slots = {id(each): k * _TILE for k, each in enumerate(constants)}
    last_read = {id(each): step for step in steps for each in step.operands}
    table, used, free = np.zeros((len(steps), _STEP_SIZE), np.int64), len(constants), []
    for row, step in zip(table, steps, strict=True):
        if step.code == INPUT:
            row[2] = step.operands[0]
        else:
            row[2:][: len(step.operands)] = [slots[id(each)] for each in step.operands]
        read = {id(each) for each in step.operands if isinstance(each, Traced)}
        free += [slots[each] for each in read if last_read[each] is step]
        if not free:
            free, used = [used * _TILE], used + 1
        row[:2] = step.code, slots.setdefault(id(step), free.pop())
    return table


class Fused:
    """`function` is given a `Traced` for each input, whose `coefficients` are (column, draw)."""

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any],
        coefficients: Mapping[str, np.ndarray],
        draws: int,
    ) -> None:
        made: dict[Any, Traced] = {}
        made |= {name: Traced(made, INPUT, (k,)) for k, name in enumerate(coefficients)}
        if not isinstance(result := function(dict(made)), Traced):
            raise Untraceable
        steps = _needed(result)
        constants = _constants(steps)
        if len(constants) * draws > _MOST_CONSTANTS:
            raise Untraceable
        self.inputs, self._draws, self._steps = list(coefficients), draws, _table(steps, constants)
        self._constants = _by_draw(constants, draws)
        self._coefficients = [_by_draw(list(own), draws) for own in coefficients.values()]

    def sums(
        self, given: list[Given], shares: np.ndarray, targets: np.ndarray
    ) -> np.ndarray | None:
        """(target, draw); or None if a value is not finite, which the plain code has rules for."""
        # All that the kernel gets the address of has to be held until it has run.
        columns = [np.ascontiguousarray(each.columns, float) for each in given]
        lookups = [[own.packed() for own in each.lookups] for each in given]
        listed = list(map(_addresses, lookups))
        fields = (
            [x.ctypes.data, len(beta), beta.ctypes.data, own.ctypes.data, len(own)]
            for x, beta, own in zip(columns, self._coefficients, listed, strict=True)
        )
        inputs = np.array(list(fields), np.int64)
        out = np.empty((targets[-1] + 1, padded(self._draws)))
        work = aligned_zeros(self._steps[:, 1].max() + _TILE)
        arrays = self._steps, inputs, targets, shares, self._constants, work, out
        check = _sums(*arrays, len(self._steps), len(self._constants), len(shares), self._draws)
        return out[:, : self._draws] if check == 0 else None
