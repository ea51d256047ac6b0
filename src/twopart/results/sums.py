"""Weighted sums of a quantity over groups of rows."""

from typing import Any

import numpy as np

from twopart.results.batches import map_blocks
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

        def summed(block: slice) -> tuple[np.ndarray, np.ndarray]:
            values, own = self._predictor.values(self._quantity, rows[block], shifts), codes[block]
            if own[0] == own[-1]:
                return own[:1], shares[block] @ values
            starts = np.flatnonzero(np.diff(own, prepend=-1))
            return own[starts], np.add.reduceat(values * shares[block, None], starts)

        result = np.zeros((last - first, self._predictor.draws))
        for where, sums in map_blocks(summed, len(rows), self._predictor.draws):
            result[where] += sums
        return result
