"""Each part's linear predictor for some rows, in every draw."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from twopart.columns.matrices import INTERCEPT, Dense, Indexed
from twopart.columns.patterns import distinct_rows
from twopart.errors import DataError, ModelError, choices
from twopart.families import Family
from twopart.families.parts import TRIALS
from twopart.terms import Block, Layout, Sample

Selection = np.ndarray | slice  # of rows

GROUPS = ("conditional", "population", "typical")
_NARROW = 8  # a category with no more columns is faster as part of one matrix product


def _is_gathered(block: Block) -> bool:
    """Whether each row looks up its own coefficient."""
    columns = block.columns
    if not isinstance(columns, Indexed):
        return False
    unseen = columns.index.max() >= len(columns.names)
    return bool(block.random or unseen or len(columns.names) > _NARROW)


def _by_owner(blocks: list[Block]) -> list[list[Block]]:
    """A field has four blocks, for the nodes around each row."""
    together: dict[tuple[str, tuple[str, ...]], list[Block]] = {}
    for block in blocks:
        together.setdefault((block.owner, block.path), []).append(block)
    return list(together.values())


class LinearPredictors:
    """It adds up the blocks of `Layout.predictors`, the same that the log density is made from."""

    def __init__(
        self, family: Family, sample: Sample, layout: Layout, groups: str, seed: int
    ) -> None:
        if groups not in GROUPS:
            raise ModelError(f"groups cannot be {groups!r}. {choices(groups, GROUPS)}")
        self.family, self.sample, self.layout = family, sample, layout
        self.groups, self.draws = groups, sample.size
        self._unknown_rows: dict[tuple[str, ...], np.ndarray | None] = {}
        self._terms = [term.draws(sample, seed) for term in layout.terms]
        self._owners = {owner: term for term in self._terms for owner in term.values}
        self._products = {part: self._product(own) for part, own in layout.predictors.items()}
        blocks = [block for own in layout.predictors.values() for block in own]
        # Rows that do not say which group they are in get the average over the groups.
        unmatched = {
            b.owner for b in blocks if b.random and (groups != "conditional" or not b.known)
        }
        self._averaged = set() if groups == "typical" else unmatched
        self._gathered = {
            part: _by_owner([b for b in own if _is_gathered(b) and b.owner not in unmatched])
            for part, own in layout.predictors.items()
        }

    @property
    def is_plain(self) -> bool:
        """Whether every row has fitted effects, and nothing is averaged over or unknown."""
        columns = (own[0].columns for each in self._gathered.values() for own in each)
        unseen = any(own.index.max() >= len(own.names) for own in columns)  # type: ignore[union-attr]
        return not (unseen or self._averaged or self.has_unknown())

    def _coupled(self, block: Block, values: Any) -> Any:
        for name in block.path:
            values = values * self.sample.flat[name]
        return values

    def coefficients(self, block: Block) -> np.ndarray:
        """What the block's columns are multiplied by, (column, draw)."""
        return self._coupled(block, self._owners[block.owner].values[block.owner])

    def _product(self, blocks: list[Block]) -> tuple[np.ndarray | None, np.ndarray]:
        """The blocks that are not gathered, as (row, column) and (column, draw).

        Intercepts alone need no columns, and their sum is the same for every row.
        """
        own = [block for block in blocks if not _is_gathered(block)]
        values = list(map(self.coefficients, own))
        if all(block.columns.names == (INTERCEPT,) for block in own) and not any(
            b.path for b in own
        ):
            return None, sum((each[0] for each in values), np.zeros(1))
        return np.hstack([block.columns.dense() for block in own]), np.concatenate(values)

    def _gather(self, block: Block, rows: Selection) -> np.ndarray:
        columns, term = block.columns.take(rows), self._owners[block.owner]
        assert isinstance(columns, Indexed)
        unseen = columns.index >= len(columns.names)
        values = term.values[block.owner][np.where(unseen, 0, columns.index)]
        for column in np.unique(columns.index[unseen]).tolist():
            values[columns.index == column] = term.unseen(block.owner, column)
        if columns.values is not None or columns.index.min() < 0:
            values = values * columns.entries[:, None]
        return self._coupled(block, values)

    def _interpolate(self, blocks: list[Block], rows: Selection) -> np.ndarray:
        """What `_gather` would add up to, as one sparse product."""
        first, term = blocks[0], self._owners[blocks[0].owner]
        values, taken = term.values[first.owner], [block.columns.take(rows) for block in blocks]
        index = np.column_stack([each.index for each in taken]).ravel()  # type: ignore[union-attr]
        entries = np.column_stack([each.entries for each in taken]).ravel()  # type: ignore[union-attr]
        if index.max() >= len(values):
            used, index = np.unique(index, return_inverse=True)
            own = [values[k] if k < len(values) else term.unseen(first.owner, k) for k in used]
            values = np.array(own)
        starts = np.arange(0, len(index) + 1, len(blocks))
        shape = len(starts) - 1, len(values)
        matrix = sparse.csr_array(
            (entries.astype(values.dtype), np.maximum(index, 0), starts), shape
        )
        return self._coupled(first, matrix @ values)

    def _predictor(self, part: str, rows: Selection) -> np.ndarray:
        columns, values = self._products[part]
        total = values if columns is None else columns[rows] @ values
        # Latent effects are in single precision, and so are added to each other first.
        pieces = (self._looked_up(own, rows) for own in self._gathered[part])
        return total + reduce(np.add, pieces) if self._gathered[part] else total

    def _looked_up(self, blocks: list[Block], rows: Selection) -> np.ndarray:
        return self._interpolate(blocks, rows) if blocks[1:] else self._gather(blocks[0], rows)

    def contribution(self, field: str) -> np.ndarray:
        """What a field adds to its own part's predictor, (row, draw)."""
        sets = (own for gathered in self._gathered.values() for own in gathered)
        own = next(each for each in sets if each[0].owner == field and not each[0].path)
        return self._interpolate(own, slice(None))

    def predictors(self, rows: Selection, inputs: tuple[str, ...]) -> dict[str, Any]:
        """Those of a law's inputs, each as an array that broadcasts to (row, draw)."""
        own = {part: self._predictor(part, rows) for part in self._products if part in inputs}
        if TRIALS in inputs:
            if self.layout.trials is None:
                raise DataError(
                    "These rows lack the column of totals that trials= names, and the answer "
                    'depends on them. Add it; the quantity "level" needs none.'
                )
            own[TRIALS] = self.layout.trials[rows, None]
        return own

    def _unknown(self, inputs: tuple[str, ...]) -> np.ndarray | None:
        if inputs not in self._unknown_rows:
            self._unknown_rows[inputs] = self.layout.unknown(inputs)
        return self._unknown_rows[inputs]

    def has_unknown(self, inputs: tuple[str, ...] | None = None) -> bool:
        """Whether the fitted data cannot estimate these inputs, or any, for some row."""
        return self._unknown(self.family.inputs if inputs is None else inputs) is not None

    def distinct(self, *also: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pattern and the first row with each: rows alike need working out once."""
        layout, terms = self.layout, []
        columns = [*also, layout.trials, *(matrix.unknown for matrix in layout.parts.values())]
        for part, blocks in layout.predictors.items():
            terms += [block.columns for own in self._gathered[part] for block in own]
            if (dense := self._products[part][0]) is not None:
                terms.append(Dense((), dense))
            columns += [block.columns.values for block in blocks if block.random]
        terms += [Dense((), column[:, None]) for column in columns if column is not None]
        return distinct_rows(terms, layout.n_rows)

    def _shape(self, rows: Selection) -> tuple[int, int]:
        selected = range(self.layout.n_rows)[rows] if isinstance(rows, slice) else rows
        return len(selected), self.draws

    def is_steady(self, name: str) -> bool:
        """Whether an input is the same for every row and group."""
        blocks = self.layout.predictors.get(name)
        return (
            blocks is not None
            and self._products[name][0] is None
            and not any(map(_is_gathered, blocks))
        )
