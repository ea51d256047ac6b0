"""A few thousand weighted rows that stand in for many, where a report needs averages quickly."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from twopart.results.averages import Averager
from twopart.results.estimate import EstimateData
from twopart.results.fitted import Fitted
from twopart.results.quantities import Quantity, resolve

_PILOT_DRAWS = 8
_POINT_DRAWS = 101


def _chances(sizes: np.ndarray, count: int) -> np.ndarray:
    """In proportion to size, but at most 1, and adding up to `count`."""
    descending = np.sort(sizes)[::-1]
    rest = np.cumsum(descending[::-1])[::-1]
    # With the k largest rows taken for certain, the others share the places that are left.
    scales = (count - np.arange(count)) / rest[:count]
    return np.minimum(sizes * scales[(scales * descending[:count] <= 1).argmax()], 1.0)


def stand_ins(fit: Fitted, most: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows and their weights. A row with a large or doubtful mean is likelier to be taken.

    The rows are taken at even steps along their means, so none of that range is missed by chance.
    """
    if fit.n_rows <= most:
        return fit.data, fit.weights
    means = np.nan_to_num(fit.thinned(_PILOT_DRAWS).predict().values, posinf=0).max(axis=1)
    shares = fit.weights / fit.weights.sum()
    chances = _chances(shares * (1 + means / max(means @ shares, 1e-300)), most)
    order = np.argsort(means, kind="stable")
    taken = np.unique(order[np.searchsorted(chances[order].cumsum(), np.arange(most) + 0.5)])
    return fit.data.iloc[taken], fit.weights[taken] / chances[taken]


class SampledAverages:
    """Stand-ins give the uncertainty, and many more rows at a single draw correct its centre."""

    def __init__(self, fit: Fitted, most: int, most_at_one_draw: int | None = None) -> None:
        self._fit, self._few = fit, stand_ins(fit, most)
        self._many = stand_ins(fit, most_at_one_draw or fit.n_rows)

    @cached_property
    def _point(self) -> Fitted:
        return self._fit.thinned(_POINT_DRAWS).at_median()

    def estimate(
        self, quantity: str | Quantity, ask: Callable[[Averager], EstimateData]
    ) -> EstimateData:
        """`ask` has to give something that is linear in the rows: an average or a difference."""

        def answer(fit: Fitted, rows: tuple[pd.DataFrame, np.ndarray]) -> EstimateData:
            asked = resolve(quantity, fit.family)
            return ask(Averager(fit, asked, rows[0], [], "conditional", rows[1]))

        rough = answer(self._fit, self._few)
        if self._few[0] is self._fit.data:
            return rough
        gap = answer(self._point, self._many).values - answer(self._point, self._few).values
        return rough.transformed(lambda values: values + gap, rough.title)
