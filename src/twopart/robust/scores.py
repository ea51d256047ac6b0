"""The derivative of each row's log likelihood by the coefficients that reach it."""

from collections.abc import Callable, Collection
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from twopart.columns.matrices import Dense, Indexed, summing
from twopart.design.survey import SamplingUnits
from twopart.families.parts import TRIALS
from twopart.results import FitData
from twopart.results.batches import map_blocks
from twopart.results.predictor import Predictor
from twopart.terms import Block

_STEP, _NUDGE = 1e-4, 0.03  # in sds of a predictor: for a first derivative, and for a second
_DRAWS = 16  # that a row's derivative is averaged over, where there are latent effects
_NARROW = 8  # a category with no more columns is faster as dense ones


def _is_dense(block: Block) -> bool:
    narrow = len(block.columns.names) <= _NARROW and not block.random
    return narrow or isinstance(block.columns, Dense)


def _once_for_each_owner(function: Callable[[Block], np.ndarray]) -> Callable[[Block], np.ndarray]:
    """A field's four blocks have the same coefficients."""
    found: dict[tuple[str, ...], np.ndarray] = {}

    def remembered(block: Block) -> np.ndarray:
        if (key := (block.part, block.owner, *block.path)) not in found:
            found[key] = function(block)
        return found[key]

    return remembered


class Scores:
    """With latent effects, all is found twice, from the first half of the draws and the second.

    Their Monte Carlo errors would add up over the many levels of a grouping. In a product of the
    two halves' figures they cancel.
    """

    def __init__(self, fit: FitData) -> None:
        self._fit, self.layout, size = fit, fit.layout, fit.sample.size
        predictor = Predictor(fit.family, fit.sample, fit.layout, "typical", fit.seed)
        self.blocks: dict[str, list[Block]] = {}  # by part. The first holds all its dense columns
        self.coefficients: dict[Block, np.ndarray] = {}
        for part, blocks in fit.layout.predictors.items():
            dense = list(filter(_is_dense, blocks))
            columns = np.concatenate(
                [np.empty((0, fit.n_rows)), *(b.columns.dense().T for b in dense)]
            )
            joined, others = (
                Block(part, Dense((), columns.T), part),
                [b for b in blocks if b not in dense],
            )
            self.blocks[part] = [joined, *others]
            self.coefficients[joined] = np.concatenate(
                [np.empty((0, size)), *map(predictor.coefficients, dense)]
            )
            self.coefficients |= {block: predictor.coefficients(block) for block in others}
        self.halves = (
            [slice(size // 2), slice(size // 2, size)] if fit.sample.effects else [slice(size)]
        )
        self.slopes = [self._slopes(half) for half in self.halves]

    def _points(self, block: Block, half: slice) -> np.ndarray:
        """The coefficients' mean; or a few draws, moved so that they have just that mean."""
        draws = self.coefficients[block][:, half]
        mean = draws.mean(axis=1, keepdims=True).astype(float)
        if len(self.halves) == 1:
            return mean
        few = draws[:, :: max(draws.shape[1] // _DRAWS, 1)][:, :_DRAWS]
        return few - few.mean(axis=1, keepdims=True, dtype=float) + mean

    def predictor(
        self, part: str, rows: slice, values: Callable[[Block], np.ndarray]
    ) -> np.ndarray:
        """(row, column of the values)"""
        return reduce(np.add, (b.columns.take(rows).times(values(b)) for b in self.blocks[part]))

    @cached_property
    def _sds(self) -> dict[str, float]:
        """Of each part's predictor in a usual row, roughly. Differences are taken in these."""
        rows, sds = slice(None, None, max(self.layout.n_rows // 9, 1)), {}
        draws = slice(None, None, max(self._fit.sample.size // _DRAWS, 1))
        for part in self.layout.predictors:
            own = self.predictor(part, rows, lambda block: self.coefficients[block][:, draws])
            sds[part] = float(np.sort(np.ptp(own, axis=1))[len(own) // 2]) / 3.5 or 1.0
        return sds

    def _slopes(self, half: slice, nudged: str | None = None) -> np.ndarray:
        """(part, row): the derivative by each predictor, after one has perhaps been nudged."""
        fit, parts = self._fit, list(self.layout.predictors)
        points_of = _once_for_each_owner(partial(self._points, half=half))
        points = {block: points_of(block) for block in self.coefficients}
        count, steps = (
            next(iter(points.values())).shape[1],
            _STEP * np.array(list(self._sds.values())),
        )

        def of_block(rows: slice) -> np.ndarray:
            # Rows lie along the last axis, where kernels are quickest. The first copy of the
            # points stays as it is, and each later one has one part moved.
            at, observed = {}, fit.observed.take(rows)
            for k, part in enumerate(parts):
                at[part] = np.empty((len(parts) + 1, count, len(observed)))
                at[part][:] = self.predictor(part, rows, points.__getitem__).T
                at[part][k + 1] += steps[k]
            if nudged:
                at[nudged] += _NUDGE * self._sds[nudged]
            if observed.trials is not None:
                at[TRIALS] = observed.trials
            values = observed.along_last_axis(fit.family.law_at(at))
            return (values[1:] - values[0]).mean(axis=1) / steps[:, None]

        with np.errstate(invalid="ignore"):
            slopes = np.hstack(list(map_blocks(of_block, fit.n_rows, count * (len(parts) + 1))))
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def curvature(self, covariance: Callable[[Block, slice], np.ndarray]) -> np.ndarray:
        """What a true model's sandwich would be: the information at the posterior mean."""
        parts, whole = list(self.layout.predictors), slice(self._fit.sample.size)
        moves = [
            self.predictor(part, slice(None), lambda b: covariance(b, whole)) for part in parts
        ]
        total = np.zeros((moves[0].shape[1],) * 2)
        for part, first in zip(parts, moves, strict=True):
            changes = self.slopes[0] - self._slopes(self.halves[0], part)
            for own, second in zip(changes / (_NUDGE * self._sds[part]), moves, strict=True):
                total += (first.T * (own * self._fit.weights)) @ second
        return (total + total.T) / 2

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

        def by_unit(scores: Any) -> Any:
            return scores if units is None else units.summing @ scores

        pulls, draws = self.slopes[half] * weights, self.halves[half]
        covariance_of = _once_for_each_owner(lambda block: covariance(block, draws))
        dense = [blocks[0] for blocks in self.blocks.values()]
        scores = np.concatenate(
            [b.columns.dense().T * own for b, own in zip(dense, pulls, strict=True)]
        )
        totals = by_unit(scores.T) @ np.concatenate([covariance(block, draws) for block in dense])
        for blocks, own in zip(self.blocks.values(), pulls, strict=True):
            for block in (block for block in blocks[1:] if block.owner not in left_out):
                columns = block.columns
                assert isinstance(columns, Indexed)
                scaled = summing(
                    np.maximum(columns.index, 0), columns.entries * own, len(columns.names)
                )
                totals += by_unit(scaled.T) @ covariance_of(block)
        return totals if units is None else units.about_strata(totals)
