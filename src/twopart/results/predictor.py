"""The law of some rows' outcomes in every draw, and its quantities, a block of rows at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from twopart.compiled.tracing import Untraceable
from twopart.errors import ModelError
from twopart.families import Distribution
from twopart.families.parts import TRIALS
from twopart.results.fused import Fused, Given, Lookup
from twopart.results.linear import LinearPredictors, Selection
from twopart.results.quadrature import population_average
from twopart.results.quantile_curves import as_polynomial
from twopart.results.quantities import Quantity

FEWEST_FUSED = 50_000  # rows × draws
FEWEST_FOR_POLYNOMIAL = 100  # rows, for a quantile
_MOST_FUSED_COLUMNS = 24  # with more, a product is quicker for many rows at once


class Predictor(LinearPredictors):
    """A quantity is worked out by the fused kernel where that serves, and otherwise by NumPy."""

    @cached_property
    def _kernels(self) -> dict[Quantity, Fused | None]:
        return {}

    @cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        owners = {own[0].owner for each in self._gathered.values() for own in each}
        return {name: np.ascontiguousarray(self._owners[name].values[name]) for name in owners}

    def of_draws(self, draws: slice) -> "Predictor":
        """For some draws alone. Effects of new groups would not be the same ones."""
        sample = self.sample.mapped(lambda own: own.reshape(len(own), 1, -1)[..., draws])
        return Predictor(self.family, sample, self.layout, self.groups, 0)

    def law(self, rows: Selection) -> Distribution:
        """Given the group effects. Its shape is (row, draw)."""
        predictors = self.predictors(rows, self.family.inputs)
        predictors["level"] = np.broadcast_to(predictors["level"], self._shape(rows))
        return self.family.law_at(predictors)

    def _quantity(self, quantity: Quantity, rows: Selection, predictors: dict[str, Any]) -> Any:
        if loadings := list(self._loadings(rows, predictors)) if self._averaged else []:
            return population_average(self.family, quantity, predictors, loadings)
        return quantity.of(self.family.law_at(predictors))

    def _narrow_product(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The columns and the coefficients that the kernel multiplies for an input."""
        if name == TRIALS:
            return self.layout.trials[:, None], np.ones((1, 1))  # type: ignore[index]
        columns, values = self._products[name]
        if columns is None:
            return np.broadcast_to(1.0, (self.layout.n_rows, 1)), values[None]
        narrow = slice(None if len(values) <= _MOST_FUSED_COLUMNS else 0)
        return columns[:, narrow], values[narrow]

    def _given(self, name: str, rows: Selection) -> Given:
        columns = self._narrow_product(name)[0][rows]

        def as_lookup(values: np.ndarray) -> list[Lookup]:
            count = len(values)
            return [Lookup(np.ascontiguousarray(values), np.arange(count), np.ones(count))]

        if not columns.shape[1]:
            return Given(columns, as_lookup(self._predictor(name, rows)))
        lookups = []
        for blocks in self._gathered.get(name, ()):
            table, taken = self._tables[blocks[0].owner], [b.columns.take(rows) for b in blocks]
            if blocks[0].path or any(each.index.max() >= len(table) for each in taken):  # type: ignore[union-attr]
                lookups += as_lookup(self._looked_up(blocks, rows))
            else:
                lookups += [Lookup(table, each.index, each.entries) for each in taken]  # type: ignore[union-attr]
        return Given(columns, lookups)

    def _kernel(self, quantity: Quantity) -> Fused | None:
        """None for a small job, and where NumPy has to work the quantity out."""
        blocks = (block for own in self.layout.predictors.values() for block in own)
        slopes = any(b.owner in self._averaged and b.columns.values is not None for b in blocks)
        few_rows = self.layout.n_rows < FEWEST_FOR_POLYNOMIAL and not self._averaged
        small = self.layout.n_rows * self.draws < FEWEST_FUSED or (quantity.kinked and few_rows)
        if small or slopes or self.has_unknown(quantity.inputs):
            return None
        first = self.predictors(slice(1), quantity.inputs)
        varying = {
            name: self._narrow_product(name)[1] for name in first if np.ndim(first[name]) > 1
        }

        def traced(inputs: dict[str, Any]) -> Any:
            return self._quantity(quantity, slice(1), quantity.shifted(first | inputs))

        try:
            if quantity.kinked:
                steady = {name: own for name, own in first.items() if self.is_steady(name)}
                quantity = as_polynomial(quantity, self.family, steady)
            return Fused(traced, varying, self.draws)
        except Untraceable:
            return None

    def sums(
        self, quantity: Quantity, rows: Selection, shares: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """(target, draw): Σ share × quantity. The rows' targets go 0, 1, 2… in order."""
        if quantity not in self._kernels:
            self._kernels[quantity] = self._kernel(quantity)
        if fused := self._kernels[quantity]:
            sums = fused.sums([self._given(name, rows) for name in fused.inputs], shares, targets)
            if sums is not None:
                return sums
        values = self._plain_values(quantity, rows)
        if not targets[-1]:
            return shares[None] @ values
        starts, weighted = np.flatnonzero(np.diff(targets, prepend=-1)), values * shares[:, None]
        return np.add.reduceat(weighted, starts) if len(starts) < len(targets) else weighted

    def values(self, quantity: Quantity, rows: Selection) -> np.ndarray:
        """(row, draw)"""
        count = self._shape(rows)[0]
        if not count:
            return np.empty((0, self.draws))
        return self.sums(quantity, rows, np.ones(count), np.arange(count))

    def _plain_values(self, quantity: Quantity, rows: Selection) -> np.ndarray:
        result = self._quantity(
            quantity, rows, quantity.shifted(self.predictors(rows, quantity.inputs))
        )
        if self.family.links["level"].name == "identity" and np.isnan(result).any():
            raise ModelError(
                "With the identity link, the level is not positive for some of these rows in some "
                "draws, so they have no law. Predict nearer the data, or use the log link."
            )
        return self._where_known(np.broadcast_to(result, self._shape(rows)), rows, quantity.inputs)

    def _where_known(self, values: np.ndarray, rows: Selection, inputs: tuple[str, ...]) -> Any:
        unknown = self._unknown(inputs)
        return values if unknown is None else np.where(unknown[rows, None], np.nan, values)

    def outcomes(self, rows: slice, seed: list[int]) -> np.ndarray:
        """Simulated, (row, draw). The seed also takes the first row, so blocks are independent."""
        drawn = self.law(rows).rvs(random_state=[*seed, rows.start])
        return self._where_known(drawn, rows, self.family.inputs)

    def _loadings(self, rows: Selection, inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """How far each independent standard normal behind the random blocks moves each input."""
        averaged = (term for term in self._terms if self._averaged & set(term.values))
        for by_owner in (each for term in averaged for each in term.loadings()):
            moves: dict[str, Any] = dict.fromkeys(inputs, 0.0)
            for part in inputs:
                for block in self.layout.predictors.get(part, ()):
                    if block.owner in by_owner:
                        slope = block.columns.values
                        move = self._coupled(block, by_owner[block.owner])
                        moves[part] = moves[part] + move * (
                            1 if slope is None else slope[rows, None]
                        )
            yield moves
