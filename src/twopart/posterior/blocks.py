"""Predictors as sums of blocks, and a likelihood's rows reduced to as few as say the same."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from twopart.design.matrices import INTERCEPT, Dense, Indexed, Matrices
from twopart.design.names import coefficient_name, effect_name
from twopart.design.patterns import distinct_rows
from twopart.families import Factor

OFFSET = "offset"
_NARROW = 4  # a category with no more columns is faster as dense ones
_MOST_DISPERSIONS = 64


@dataclass(frozen=True, eq=False)
class Block:
    """Columns times their owner's values, times the coupling coefficients named in `path`."""

    columns: Dense | Indexed
    owner: Hashable  # (part, term's position), a group effect's name, or OFFSET
    path: tuple[str, ...] = ()


def predictor_blocks(matrices: Matrices) -> dict[str, list[Block]]:
    blocks: dict[str, list[Block]] = {}
    for part, matrix in matrices.parts.items():
        own = [Block(term, (part, k)) for k, term in enumerate(matrix.terms)]
        if matrix.offset is not None:
            own.append(Block(Dense((OFFSET,), matrix.offset[:, None]), OFFSET))
        for grouping in matrices.groupings:
            own += [
                Block(
                    Indexed(grouping.levels, grouping.codes, e.values),
                    effect_name(e, grouping.name),
                )
                for correlated in grouping.sets
                for e in correlated
                if e.part == part
            ]
        for coupling in matrix.couplings:
            step = (coefficient_name(part, coupling.name),) if coupling.name else ()
            for block in blocks[coupling.source]:
                columns = block.columns
                if coupling.values is not None:
                    columns = columns.scaled(coupling.values)
                own.append(Block(columns, block.owner, block.path + step))
        blocks[part] = own
    return blocks


@dataclass(frozen=True, eq=False)
class Rows:
    """A factor of the likelihood with its weights, statistics and each predictor's blocks."""

    factor: Factor
    weights: np.ndarray
    statistics: np.ndarray
    slots: tuple[list[Block], ...]

    def blocks(self) -> Iterator[Block]:
        return (block for slot in self.slots for block in slot)

    def take(self, rows: np.ndarray) -> "Rows":
        slots = tuple([replace(b, columns=b.columns.take(rows)) for b in s] for s in self.slots)
        return Rows(self.factor, self.weights[rows], self.statistics[:, rows], slots)

    @property
    def constant_dispersion(self) -> bool:
        return all(b.columns.names == (INTERCEPT,) and not b.path for b in self.slots[1])


def _means(cells: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    totals = np.bincount(cells, weights)
    return np.array([np.bincount(cells, weights * column) / totals for column in columns])


def _pooled(rows: Rows) -> Rows:
    """Rows with the same predictors become one, with their summed weight."""
    columns: list[Dense | Indexed] = [block.columns for block in rows.blocks()]
    if not rows.factor.poolable:
        columns.append(Dense((), rows.statistics.T))
    cells, first = distinct_rows(columns, len(rows.weights))
    if len(first) == len(cells):
        return rows
    pooled = replace(rows.take(first), weights=np.bincount(cells, rows.weights))
    if rows.factor.poolable:
        return replace(pooled, statistics=_means(cells, rows.weights, rows.statistics))
    return pooled


def _least_squares(rows: Rows) -> Rows:
    """Normal rows become one for each cell, and a triangle of rows for the spread within cells.

    A cell's rows share their categories, groups and dispersion. The triangle's rows belong to no
    category, and add nothing to the count of log sigmas.
    """
    count, level = len(rows.weights), rows.slots[0]
    dense = [b for b in level if isinstance(b.columns, Dense)]
    spreads = [b.columns for b in rows.slots[1]]
    kinds, examples = distinct_rows(spreads, count)
    indexed = [b.columns for b in level if b not in dense]
    cells, first = distinct_rows([*indexed, *spreads], count)
    width = 1 + sum(len(b.columns.names) for b in dense)
    if len(examples) > _MOST_DISPERSIONS or len(first) + width * len(examples) >= count:
        return rows
    table = np.concatenate([*(b.columns.dense().T for b in dense), rows.statistics[:1]])
    means = _means(cells, rows.weights, table)
    table -= means[:, cells]
    table *= np.sqrt(rows.weights)
    within = [table] if len(examples) == 1 else [table[:, kinds == k] for k in range(len(examples))]
    triangles = [qr(each.T, mode="raw", overwrite_a=True, check_finite=False)[1] for each in within]
    table = np.concatenate([means, *(each.T for each in triangles)], axis=1)
    reduced = rows.take(np.concatenate([first, np.repeat(examples, list(map(len, triangles)))]))
    real, start, blocks = np.arange(table.shape[1]) < len(first), 0, []
    for block in reduced.slots[0]:
        columns = block.columns
        if isinstance(columns, Dense):
            columns = Dense(columns.names, table[start : (start := start + len(columns.names))].T)
        else:
            columns = replace(columns, index=np.where(real, columns.index, -1))
        blocks.append(replace(block, columns=columns))
    weights = np.append(np.bincount(cells, rows.weights), np.ones((~real).sum()))
    return Rows(rows.factor, weights, np.array([table[-1], real]), (blocks, *reduced.slots[1:]))


def factor_rows(
    factor: Factor, blocks: dict[str, list[Block]], weights: np.ndarray, whitened: set[Hashable]
) -> Rows:
    def taken(block: Block) -> Block:
        columns = block.columns.take(
            factor.rows if len(factor.rows) < len(weights) else slice(None)
        )
        narrow = len(columns.names) <= _NARROW and block.owner not in whitened
        return replace(block, columns=Dense(columns.names, columns.dense()) if narrow else columns)

    slots = tuple([taken(block) for block in blocks[part]] if part else [] for part in factor.parts)
    rows = Rows(factor, weights[factor.rows], factor.statistics, slots)
    rows = _least_squares(rows) if factor.gaussian else _pooled(rows)
    if len(rows.weights) > 64 and any(isinstance(b.columns, Indexed) for b in rows.blocks()):
        # Neighbours that add to the same level's derivative would wait for each other.
        order = np.arange(-(-len(rows.weights) // 8) * 8).reshape(8, -1).T.ravel()
        rows = rows.take(order[order < len(rows.weights)])
    return rows
