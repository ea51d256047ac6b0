"""The derivative of each row's log likelihood by the coefficients that reach it."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from twopart.columns.matrices import Dense, Indexed, summing
from twopart.design.survey import SamplingUnits
from twopart.results import FitData
from twopart.results.batches import map_blocks
from twopart.results.predictor import Predictor
from twopart.terms import Block
from twopart.terms.fixed import OFFSET

_STEP = 1e-6
_DRAWS = 16  # that a row's derivative is averaged over, where there are latent effects
_NARROW = 8  # a category with no more columns is faster as dense ones


class Scores:
    """With latent effects, all is found twice, from the first half of the draws and the second.

    Their Monte Carlo errors would add up over the many levels of a grouping. In a product of the
    two halves' figures they cancel.
    """

    def __init__(self, fit: FitData) -> None:
        self._fit, self.layout, size = fit, fit.layout, fit.sample.size
        predictor = Predictor(fit.family, fit.sample, fit.layout, "typical", fit.seed)
        self.blocks = [block for own in fit.layout.predictors.values() for block in own]
        self.coefficients = {block: predictor.coefficients(block) for block in self.blocks}
        self.halves = (
            [slice(size // 2), slice(size // 2, size)] if fit.sample.effects else [slice(size)]
        )
        self.slopes = [self._slopes(half) for half in self.halves]

    def _points(self, block: Block, half: slice) -> np.ndarray:
        """The coefficients' mean; or a few draws, moved so that they have just that mean."""
        draws = self.coefficients[block][:, half]
        mean = draws.mean(axis=1, keepdims=True, dtype=float)
        if len(self.halves) == 1:
            return mean
        few = draws[:, :: max(draws.shape[1] // _DRAWS, 1)][:, :_DRAWS]
        return few - few.mean(axis=1, keepdims=True, dtype=float) + mean

    @cached_property
    def _dense(self) -> dict[str, tuple[list[Block], np.ndarray]]:
        """For each part, the blocks that are held in full, and their columns as (column, row)."""
        found = {}
        for part, blocks in self.layout.predictors.items():
            own = [
                b
                for b in blocks
                if isinstance(b.columns, Dense)
                or (len(b.columns.names) <= _NARROW and not b.random)
            ]
            found[part] = (
                own,
                np.concatenate(
                    [np.empty((0, self.layout.n_rows)), *(b.columns.dense().T for b in own)]
                ),
            )
        return found

    def predictor(
        self, part: str, rows: slice, values: Callable[[Block], np.ndarray]
    ) -> np.ndarray:
        """(row, column of the values)"""
        dense, columns = self._dense[part]
        total: Any = columns[:, rows].T @ np.concatenate(list(map(values, dense))) if dense else 0.0
        others = (block for block in self.layout.predictors[part] if block not in dense)
        return sum((block.columns.take(rows).times(values(block)) for block in others), total)

    def _slopes(self, half: slice) -> dict[str, np.ndarray]:
        """For each part, each row's derivative by its predictor, by differences."""
        fit, parts = self._fit, list(self.layout.predictors)
        points = {block: self._points(block, half) for block in self.blocks}
        count, identity = (
            points[self.blocks[0]].shape[1],
            fit.family.links["level"].name == "identity",
        )
        # The first copy of the points stays as it is, and each later one has one part moved.
        moved = np.repeat(np.eye(len(parts) + 1)[1:], count, axis=1)

        def of_block(rows: slice) -> np.ndarray:
            at, steps = {}, []
            for part, own in zip(parts, moved, strict=True):
                here = self.predictor(part, rows, points.__getitem__)
                steps.append(_STEP * (here if identity and part == "level" else 1.0))
                at[part] = np.tile(here, len(parts) + 1)
                at[part][:, own > 0] += steps[-1]
            if self.layout.trials is not None:
                at["trials"] = self.layout.trials[rows, None]
            values = fit.observed.take(rows).log_likelihood(fit.family.law_at(at))
            values = values.reshape(len(values), -1, count)
            return np.array(
                [
                    ((values[:, k + 1] - values[:, 0]) / step).mean(axis=1)
                    for k, step in enumerate(steps)
                ]
            )

        slopes = np.hstack(list(map_blocks(of_block, fit.n_rows, 4 * moved.shape[1])))
        return dict(zip(parts, np.where(np.isfinite(slopes), slopes, 0.0), strict=True))

    def influences(
        self,
        half: int,
        covariance: Callable[[Block, slice], np.ndarray],
        units: SamplingUnits | None,
        left_out: Collection[str] = (),
    ) -> np.ndarray:
        """(unit, direction): how far each unit moves the posterior mean, as terms whose squares add
        up to a variance. `covariance` gives that of a block's coefficients with the directions,
        over some of the draws.

        Without `units`, each occurrence of a row is one. Owners that are `left_out` add nothing.
        """
        fit, by_design = self._fit, units is not None or bool(self._fit.model.survey.weights)
        weights = fit.weights if by_design else np.sqrt(fit.weights)
        scaled, moved, gathered, draws = [], [], [], self.halves[half]
        for part, (dense, columns) in self._dense.items():
            pulls = self.slopes[half][part] * weights
            scaled.append(columns * pulls)
            moved += [covariance(block, draws) * (block.owner != OFFSET) for block in dense]
            for block in self.layout.predictors[part]:
                if block not in dense and block.owner not in left_out:
                    assert isinstance(block.columns, Indexed)
                    own = block.columns
                    x = summing(np.maximum(own.index, 0), own.entries * pulls, len(own.names)).T
                    gathered.append((x, covariance(block, draws)))
        terms = [(np.concatenate(scaled).T, np.concatenate(moved)), *gathered]
        totals = sum((x if units is None else units.summing @ x) @ own for x, own in terms)
        return np.asarray(totals) if units is None else units.about_strata(np.asarray(totals))
