"""Weighted sums of a quantity over groups of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from twopart.results.batches import map_blocks
from twopart.results.corners import exponential_weights, sums_below
from twopart.results.predictor import Predictor
from twopart.results.quantities import Quantity


class GroupSums:
    """Each group's sum of share × quantity over its rows. Rows alike are worked out once."""

    def __init__(
        self, predictor: Predictor, quantity: Quantity, codes: np.ndarray, shares: np.ndarray
    ) -> None:
        self._predictor, self._quantity, self.count = predictor, quantity, int(codes.max()) + 1
        patterns, first = predictor.distinct(codes)
        order = np.argsort(codes[first], kind="stable")
        self._rows, self._shares = first[order], np.bincount(patterns, shares)[order]
        self._codes = codes[self._rows]

    def __call__(self, groups: slice = slice(None), shifts: Any = None) -> np.ndarray:
        """(group, draw), with `shifts` added to some parts' predictors."""
        first, last, _ = groups.indices(self.count)
        span = slice(*np.searchsorted(self._codes, [first, last]))
        rows, shares, codes = self._rows[span], self._shares[span], self._codes[span] - first

        quantity = replace(self._quantity, shifts=shifts) if shifts else self._quantity

        def summed(block: slice) -> tuple[np.ndarray, np.ndarray]:
            present, targets = np.unique(codes[block], return_inverse=True)
            return present, self._predictor.sums(quantity, rows[block], shares[block], targets)

        result = np.zeros((last - first, self._predictor.draws))
        for where, sums in map_blocks(summed, len(rows), self._predictor.draws):
            result[where] += sums
        return result

    def at_gate_shifts(self, shifts: np.ndarray) -> np.ndarray | None:
        """(group, shift, draw) for a hurdle's quantile; None where `corners.py` does not serve."""
        predictor, quantity, family = self._predictor, self._quantity, self._predictor.family
        shapes, share = family.body.part_names()[1:], quantity.hurdle_share(family)
        if not share or not predictor.is_plain or not all(map(predictor.is_steady, shapes)):
            return None
        corners = family.links["zero"].apply(share) - shifts
        weights = exponential_weights(family, quantity, predictor.predictors(slice(1), shapes))
        if weights is None:
            return None
        weights = np.broadcast_to(weights, (predictor.draws, weights.shape[1]))
        starts = np.searchsorted(self._codes, range(1, self.count))

        def of_draws(draws: slice) -> np.ndarray:
            at = predictor.of_draws(draws).predictors(self._rows, ("level", "zero"))
            levels, gates, _ = np.broadcast_arrays(at["level"], at["zero"], self._rows[:, None])
            amounts = np.exp(levels) * self._shares[:, None]
            own = corners[:, draws].T, weights[draws].copy()
            groups = zip(np.split(gates, starts), np.split(amounts, starts), strict=True)
            return np.array([sums_below(x.T, a.T, *own).T for x, a in groups])

        result = np.concatenate(
            list(map_blocks(of_draws, predictor.draws, len(self._rows))), axis=2
        )
        return result if np.isfinite(result).all() else None
