"""The rows of one piece of a likelihood, reduced to as few as say the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from twopart.columns.matrices import INTERCEPT, Dense, Indexed
from twopart.columns.patterns import distinct_rows
from twopart.compiled.lanes import WIDTH, padded
from twopart.families import Piece
from twopart.terms import Block

_NARROW = 4  # a category with no more columns is faster as dense ones
_MOST_DISPERSIONS = 64  # least squares needs a triangle for each
_FEW_ROWS = 64  # their order makes no difference to the speed


@dataclass(frozen=True, eq=False)
class PieceRows:
    piece: Piece
    weights: np.ndarray
    statistics: np.ndarray  # (statistic, row)
    slots: tuple[list[Block], ...]  # for each of the piece's parts, the blocks of its predictor
    # The first predictor is the level itself, and the kernel is to be given its logarithm.
    identity_link: bool = False

    def blocks(self) -> Iterator[Block]:
        return (block for slot in self.slots for block in slot)

    def take(self, rows: np.ndarray) -> "PieceRows":
        slots = tuple([replace(b, columns=b.columns.take(rows)) for b in s] for s in self.slots)
        statistics = self.statistics[:, rows]
        return replace(self, weights=self.weights[rows], statistics=statistics, slots=slots)

    @property
    def gaussian(self) -> bool:
        """Whether the log likelihood is exactly quadratic in the first predictor."""
        return self.piece.gaussian and not self.identity_link

    @property
    def second(self) -> list[Block]:
        """The blocks of the second predictor, which as a rule is the log dispersion."""
        return self.slots[1] if len(self.slots) > 1 else []

    @property
    def second_is_constant(self) -> bool:
        return all(block.columns.names == (INTERCEPT,) and not block.path for block in self.second)


def piece_rows(
    piece: Piece,
    rows: np.ndarray,
    weights: np.ndarray,
    predictors: dict[str, list[Block]],
    whitened: set[str],
    identity_link: bool,
) -> PieceRows:
    """`rows` are positions in the whole table. `whitened` names the owners that are whitened."""
    selection = rows if len(rows) < len(weights) else slice(None)

    def taken(block: Block) -> Block:
        columns = block.columns.take(selection)
        if len(columns.names) <= _NARROW and block.owner not in whitened:
            columns = Dense(columns.names, columns.dense())
        return replace(block, columns=columns)

    slots = tuple([taken(b) for b in predictors[part]] if part else [] for part in piece.parts)
    statistics = [np.broadcast_to(each, len(weights))[selection] for each in piece.statistics]
    every = PieceRows(piece, weights[selection], np.array(statistics, float), slots, identity_link)
    return _interleaved(_least_squares(every) if every.gaussian else _pooled(every))


def _means(cells: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    totals = np.bincount(cells, weights)
    return np.array([np.bincount(cells, weights * column) / totals for column in columns])


def _pooled(rows: PieceRows) -> PieceRows:
    """Rows with the same predictors become one, with their summed weight.

    Unless the piece lets their statistics be averaged, they have to agree in those too.
    """
    columns: list[Dense | Indexed] = [block.columns for block in rows.blocks()]
    if not rows.piece.poolable:
        columns.append(Dense((), rows.statistics.T))
    cells, first = distinct_rows(columns, len(rows.weights))
    if len(first) == len(cells):
        return rows
    pooled = replace(rows.take(first), weights=np.bincount(cells, rows.weights))
    if rows.piece.poolable:
        return replace(pooled, statistics=_means(cells, rows.weights, rows.statistics))
    return pooled


def _least_squares(rows: PieceRows) -> PieceRows:
    """Normal rows become one for each cell, and a triangle of rows for the spread within cells.

    A cell's rows share their categories, groups and dispersion. The sum of squares is that of the
    cells' means plus that of the deviations from them. The deviations, as a table D of the dense
    columns and the outcome, enter only through DᵀD, so the triangle R of D = QR can replace them.
    """
    count = len(rows.weights)
    dense = [block.columns for block in rows.slots[0] if isinstance(block.columns, Dense)]
    indexed = [block.columns for block in rows.slots[0] if isinstance(block.columns, Indexed)]
    of_dispersion = [block.columns for block in rows.second]
    dispersions, examples = distinct_rows(of_dispersion, count)
    cells, first = distinct_rows([*indexed, *of_dispersion], count)
    width = 1 + sum(len(columns.names) for columns in dense)
    if len(examples) > _MOST_DISPERSIONS or len(first) + width * len(examples) >= count:
        return rows

    deviations = np.concatenate([*(columns.values.T for columns in dense), rows.statistics[:1]])
    means = _means(cells, rows.weights, deviations)
    deviations -= means[:, cells]
    deviations *= np.sqrt(rows.weights)
    tables = [deviations]
    if len(examples) > 1:
        tables = [deviations[:, dispersions == k] for k in range(len(examples))]
    triangles = [qr(each.T, mode="raw", overwrite_a=True, check_finite=False)[1] for each in tables]

    # Each new row starts as a copy of a row with its cell, or at least with its dispersion.
    copies = rows.take(np.concatenate([first, np.repeat(examples, list(map(len, triangles)))]))
    table = np.concatenate([means, *(each.T for each in triangles)], axis=1)
    return _filled_in(copies, table, np.bincount(cells, rows.weights))


def _filled_in(copies: PieceRows, table: np.ndarray, cell_weights: np.ndarray) -> PieceRows:
    """`table` has the dense columns and then the outcome, for the cells and then the triangles.

    A triangle's row belongs to no category. The kernel gives −(first − predictor)² / (2σ²) −
    second · log σ, so with 0 as its second statistic such a row adds a square and no log σ.
    """
    is_cell = np.arange(table.shape[1]) < len(cell_weights)
    blocks, start = [], 0
    for block in copies.slots[0]:
        columns = block.columns
        if isinstance(columns, Dense):
            end = start + len(columns.names)
            columns, start = Dense(columns.names, table[start:end].T), end
        else:
            columns = replace(columns, index=np.where(is_cell, columns.index, -1))
        blocks.append(replace(block, columns=columns))
    weights = np.append(cell_weights, np.ones((~is_cell).sum()))
    statistics, slots = np.array([table[-1], is_cell]), (blocks, *copies.slots[1:])
    return replace(copies, weights=weights, statistics=statistics, slots=slots)


def _interleaved(rows: PieceRows) -> PieceRows:
    """Neighbours that add to the same level's derivative would wait for each other."""
    count = len(rows.weights)
    if count <= _FEW_ROWS or not any(isinstance(b.columns, Indexed) for b in rows.blocks()):
        return rows
    order = np.arange(padded(count)).reshape(WIDTH, -1).T.ravel()
    return rows.take(order[order < count])
