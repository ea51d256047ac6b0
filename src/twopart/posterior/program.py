"""Laying a tape and its rows out in memory, as the compiled log density reads them.

Every field is set by the name that `tape/density.py` or `tape/mixtures.py` gives it.
"""

import numpy as np

from twopart.columns.matrices import Dense, Indexed
from twopart.compiled.kernel import aligned_zeros
from twopart.compiled.lanes import WIDTH, padded
from twopart.compiled.rows import CHUNK, CONSTANT, VARYING, RowKernel
from twopart.families import Piece
from twopart.families.chances import SUMMED
from twopart.posterior.rows import PieceRows
from twopart.posterior.values import BlockValues
from twopart.tape import density, mixtures
from twopart.tape.operations import ZERO
from twopart.tape.tape import Node, Tape
from twopart.terms import Block

# Points share a pass over the rows for as long as their workspaces fit in the cache together.
_BATCH_VALUES = 16_384
_LARGEST_BATCH = 32

# Rough nanoseconds. The sampler budgets with these and not with a clock, so that runs repeat.
_PER_CALL, _PER_TAPE_VECTOR = 200, 2
_PER_ROW, _PER_DENSE_ENTRY, _PER_INDEXED_ENTRY, _PER_MIXTURE_ROW = 3, 0.2, 1.5, 100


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


def _steps(piece: Piece) -> np.ndarray:
    """A mixture's ways, as a table with a row for each step."""
    steps, first_statistic = [], 0
    for way in piece.ways:
        for own in way:
            assert own.kernel
            step = np.zeros(mixtures.STEP_SIZE, dtype=np.int64)
            step[mixtures.KERNEL] = own.kernel.address
            step[mixtures.HAS_SLOPES] = own.kernel.has_slopes
            step[mixtures.FIRST_STATISTIC] = first_statistic
            step[mixtures.STATISTICS] = len(own.statistics)
            step[mixtures.ENDS_WAY] = own is way[-1]
            step[mixtures.INPUT_COUNT] = len(own.parts)
            step[mixtures.INPUTS :][: len(own.parts)] = [piece.parts.index(p) for p in own.parts]
            steps.append(step)
            first_statistic += len(own.statistics)
    return np.array(steps)


class Program:
    """Add the factors, mark the end of what the density needs, record the rest, then `seal`."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._factors: list[np.ndarray] = []
        self._kernels: list[RowKernel | None] = []  # in the form that gives each row's value
        self._kept: list[np.ndarray] = []  # what the code holds the addresses of
        self._row_nanoseconds = 0.0

    def _address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def add_factor(self, rows: PieceRows, values: BlockValues) -> None:
        """A factor is a piece of the likelihood as the compiled code sees it."""
        count, piece = len(rows.weights), rows.piece
        # The fast kernels load two statistics, whether or not they use both.
        statistics = [*rows.statistics, *rows.statistics][: max(2, len(rows.statistics))]
        data = _chunked([rows.weights, *statistics], count)
        data[count // CHUNK :, 0, count % CHUNK :] = 0.0  # padding has no weight

        factor = np.zeros(density.FACTOR_SIZE, dtype=np.int64)
        if piece.kernel:
            factor[density.KERNEL] = SUMMED.get(piece.kernel, piece.kernel).address
            factor[density.MIXER] = piece.mixer.address if piece.mixer else 0
        else:
            steps = _steps(piece)
            factor[density.STEPS], factor[density.STEP_COUNT] = self._address(steps), len(steps)
            self._row_nanoseconds += count * _PER_MIXTURE_ROW
        constant = piece.kernel and piece.kernel.has_modes and rows.second_is_constant
        factor[density.MODE] = CONSTANT if constant else VARYING
        factor[density.IDENTITY] = rows.identity_link
        factor[density.EVENTS] = piece.parts.index("zero") if piece.per_event else 0
        factor[density.ROWS] = count
        factor[density.DATA], factor[density.CHUNK_BYTES] = self._address(data), data[0].nbytes
        factor[density.SLOT_COUNT] = len(piece.parts)
        slots = factor[density.SLOTS :].reshape(-1, density.SLOT_SIZE)
        for k, (part, blocks) in enumerate(zip(piece.parts, rows.slots, strict=True)):
            slots[k, density.USED] = part is not None
            self._fill_dense(slots[k], blocks, count, values)
            self._fill_indexed(slots[k], blocks, count, values)
        self._row_nanoseconds += count * _PER_ROW
        self._factors.append(factor)
        self._kernels.append(piece.kernel)

    def _fill_dense(
        self, slot: np.ndarray, blocks: list[Block], count: int, values: BlockValues
    ) -> None:
        """All the dense blocks make one matrix, whose coefficients have to lie side by side."""
        dense = [block for block in blocks if isinstance(block.columns, Dense)]
        if not dense:
            return
        nodes = [values.coefficients(block) for block in dense]
        if len(nodes) > 1:
            nodes = [self.tape.gather(np.concatenate([node.places for node in nodes]))]
        columns = [column for block in dense for column in block.columns.dense().T]
        slot[density.COLUMNS] = len(columns)
        slot[density.MATRIX] = self._address(_chunked(columns, count))
        slot[density.COEFFICIENTS] = nodes[0].at
        self.tape.addressed.append(np.array([nodes[0].at]))
        self._row_nanoseconds += count * len(columns) * _PER_DENSE_ENTRY

    def _fill_indexed(
        self, slot: np.ndarray, blocks: list[Block], count: int, values: BlockValues
    ) -> None:
        """Each row gets the place of its coefficient: of the constant 0, if it has none."""
        indexed = [
            (block.columns, values.coefficients(block).at)
            for block in blocks
            if isinstance(block.columns, Indexed)
        ]
        indexed.sort(key=lambda pair: pair[0].values is not None)
        places = [np.where(own.index < 0, ZERO, own.index + at) for own, at in indexed]
        entries = [own.values for own, _ in indexed if own.values is not None]
        slot[density.INDEXED] = len(places)
        slot[density.PLACES] = self._address(_chunked(places, count, np.int32))
        slot[density.SCALED] = len(entries)
        slot[density.ENTRIES] = self._address(_chunked(entries, count))
        self.tape.addressed.append(np.array([at for _, at in indexed], dtype=np.int64))
        self._row_nanoseconds += count * len(places) * _PER_INDEXED_ENTRY

    def end_density(self) -> None:
        self._live = len(self.tape.operations)
        nanoseconds = _PER_CALL + _PER_TAPE_VECTOR * self.tape.work + self._row_nanoseconds
        self.seconds = 1e-9 * nanoseconds  # for a gradient

    def seal(self) -> None:
        tape, operations = self.tape, self.tape.table(self._live)
        self.stride = padded(tape.dimension) + WIDTH  # a vector may be read from any coordinate
        self._constants = sum(map(len, tape.constants))
        self._size = self._constants + 2 * tape.size + density.SINK  # of one point's workspace
        self._batch = int(np.clip(_BATCH_VALUES // self._size, 1, _LARGEST_BATCH))
        header = np.zeros(density.HEADER, dtype=np.int64)
        header[density.OPERATIONS] = self._address(operations)
        header[density.LIVE], header[density.ALL] = self._live, len(operations)
        header[density.CONSTANTS], header[density.VALUES] = self._constants, tape.size
        header[density.STRIDE], header[density.BATCH] = self.stride, self._batch
        header[density.FACTORS] = len(self._factors)
        self.code = np.concatenate([header, *self._factors])

    def head(self, operations: int) -> np.ndarray:
        """The code for what the first operations add to the log density, with no rows."""
        code = self.code[: density.HEADER].copy()
        code[density.LIVE], code[density.FACTORS] = operations, 0
        return code

    def by_level(
        self, first: int, standards: list[Node], heights: Node, indices: list[np.ndarray | None]
    ) -> np.ndarray:
        """The code that also gives each level's log density. `indices` has each factor's levels."""
        code, count = self.code.copy(), standards[0].size
        code[density.LEVELS], code[density.EFFECTS] = count, len(standards)
        code[density.FIRST_LEVEL], code[density.HEIGHTS] = first, heights.at
        code[density.STANDARDS] = self._address(np.array([each.at for each in standards]))
        factors = code[density.HEADER :].reshape(-1, density.FACTOR_SIZE)
        for factor, kernel, index in zip(factors, self._kernels, indices, strict=False):
            if index is not None:
                levels = np.where(index < 0, count, index)  # rows of no level go to a spare place
                factor[density.LEVEL_OF] = self._address(levels.astype(np.int32))
                factor[density.KERNEL] = kernel.address if kernel else 0
        return code

    def workspace(self, batched: bool = False) -> np.ndarray:
        """Room for one thread. It holds a copy of the constants as they are now."""
        copies = self._batch if batched else 1
        work = aligned_zeros(density.SCRATCH + copies * self._size)
        spaces = work[density.SCRATCH :].reshape(copies, -1)
        spaces[:, : self._constants] = np.concatenate(self.tape.constants[::-1])
        return work

    def read(self, points: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(point, place)"""
        out = np.empty((len(points), len(places)))
        density.read_values(
            self.code, self.workspace(), points, len(points), places, len(places), out
        )
        return out

    def linearise(
        self, points: np.ndarray, factor: int, slot: int, point_weights: np.ndarray, caution: float
    ) -> np.ndarray:
        """Each row's weight and response in one predictor, as a weighted sum over the points."""
        rows, work = self._factors[factor][density.ROWS], self.workspace()
        out = np.zeros((-(-rows // CHUNK), 3, CHUNK))
        density.linearise(
            self.code, work, points, len(points), factor, slot, point_weights, caution, out
        )
        weights, slopes, predictors = out.transpose(1, 0, 2).reshape(3, -1)[:, :rows]
        # The line goes through the mean slope at the mean predictor, so that it keeps the mean.
        return np.array([weights, slopes + weights * predictors])
