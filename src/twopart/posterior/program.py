"""Laying a tape and its rows out in memory, as the compiled log density reads them."""

from collections.abc import Callable

import numpy as np

from twopart.compiled.kernel import aligned_zeros
from twopart.compiled.lanes import WIDTH, padded
from twopart.design.matrices import Dense, Indexed
from twopart.families.rows import CHUNK, CONSTANT, VARYING
from twopart.posterior import density
from twopart.posterior.blocks import Block, Rows
from twopart.posterior.operations import ZERO
from twopart.posterior.tape import Node, Tape

_BATCH_VALUES = 16_384


def _chunked(columns: list[np.ndarray], rows: int, dtype: type = np.float64) -> np.ndarray:
    """(chunk, column, row). The last row fills up the last chunk, so that padding stays finite."""
    whole, chunks = rows // CHUNK, -(-rows // CHUNK)
    size = chunks * len(columns) * CHUNK
    out: np.ndarray = aligned_zeros(size).view(dtype)[:size].reshape(chunks, len(columns), CHUNK)
    for k, column in enumerate(columns):
        out[:whole, k] = column[: whole * CHUNK].reshape(whole, CHUNK)
        out[whole:, k] = column[-1]
        out[whole:, k, : rows % CHUNK] = column[whole * CHUNK :]
    return out


class Program:
    """Add the factors, mark the end of what the density needs, record the rest, then `seal`."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._factors: list[list[int]] = []
        self._kept: list[np.ndarray] = []
        self._row_work = 0.0

    def _address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def add_factor(self, rows: Rows, coefficients: Callable[[Block], Node]) -> None:
        count, factor = len(rows.weights), rows.factor
        data = _chunked([rows.weights, *rows.statistics], count)
        data[count // CHUNK :, 0, count % CHUNK :] = 0.0
        fields = [factor.kernel.address, factor.mixer.address if factor.mixer else 0]
        fields += [factor.identity_link, CONSTANT if rows.constant_dispersion else VARYING]
        fields += [count, self._address(data)]
        for part, blocks in zip(factor.parts, rows.slots, strict=True):
            dense = [block for block in blocks if isinstance(block.columns, Dense)]
            columns = [column for block in dense for column in block.columns.dense().T]
            places = [place for block in dense for place in coefficients(block).places]
            first = coefficients(dense[0]).at if len(dense) == 1 else -1
            if first < 0 and dense:
                first = self.tape.gather(places).at
            indexed = [
                (b.columns, coefficients(b).at) for b in blocks if isinstance(b.columns, Indexed)
            ]
            indexed.sort(key=lambda pair: pair[0].values is not None)
            where = [np.where(term.index < 0, ZERO, term.index + at) for term, at in indexed]
            entries = [term.values for term, _ in indexed if term.values is not None]
            fields += [len(columns), self._address(_chunked(columns, count)), first]
            fields += [len(where), self._address(_chunked(where, count, np.int32))]
            fields += [len(entries), self._address(_chunked(entries, count)), part is not None]
            self.tape.addressed.append(np.array([first, *(at for _, at in indexed)]))
            self._row_work += count * (1 + 0.2 * len(columns) + 1.5 * len(where))
        self._factors.append(fields)

    def end_density(self) -> None:
        self._live = len(self.tape.operations)
        self.seconds = 1e-9 * (200 + 2 * self.tape.work + self._row_work)  # for a gradient, roughly

    def seal(self) -> None:
        tape = self.tape
        self.stride = padded(tape.dimension) + WIDTH  # a vector may be read from any coordinate
        self._constants = sum(map(len, tape.constants))
        self._size = self._constants + 2 * tape.size + WIDTH
        self._batch = int(np.clip(_BATCH_VALUES // self._size, 1, 32))
        operations = tape.table(self._live)
        header = [self._address(operations), self._live, len(operations), self._constants]
        header += [tape.size, self.stride, self._batch, len(self._factors)]
        self.code = np.array(header + [f for each in self._factors for f in each], dtype=np.int64)

    def head(self, operations: int) -> np.ndarray:
        """The code for what the first operations add to the log density, with no rows."""
        code = self.code[: density.HEADER].copy()
        code[[density.LIVE, density.FACTORS]] = operations, 0
        return code

    def workspace(self, batched: bool = False) -> np.ndarray:
        """Room for one thread. It holds a copy of the constants as they are now."""
        copies = self._batch if batched else 1
        work = aligned_zeros(density.SCRATCH + copies * self._size)
        spaces = work[density.SCRATCH :].reshape(copies, -1)
        spaces[:, : self._constants] = np.concatenate(self.tape.constants[::-1])
        return work

    def read(self, points: np.ndarray, places: np.ndarray) -> np.ndarray:
        out = np.empty((len(points), len(places)))
        density.read_values(
            self.code, self.workspace(), points, len(points), places, len(places), out
        )
        return out

    def linearise(
        self, points: np.ndarray, factor: int, slot: int, shares: np.ndarray, caution: float
    ) -> np.ndarray:
        """Each row's information, and its information times its working response."""
        rows = self._factors[factor][density.ROWS]
        out = np.zeros((-(-rows // CHUNK), 2, CHUNK))
        arguments = points, len(points), factor, slot, shares, caution, out
        density.linearise(self.code, self.workspace(), *arguments)
        return out.transpose(1, 0, 2).reshape(2, -1)[:, :rows]
