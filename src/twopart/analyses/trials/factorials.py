"""Main effects and interactions, within the complete factorial that the treatments contain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twopart.errors import ModelError, choices
from twopart.tables import ordered_levels


@dataclass(frozen=True)
class Factorial:
    factors: list[str]
    levels: list[list[object]]
    cells: np.ndarray  # an axis for each factor; holds positions among the treatments

    @classmethod
    def within(cls, treatments: pd.DataFrame) -> "Factorial":
        """The level with most gaps is left out until none has any: first, an outside control."""
        coded = [ordered_levels(treatments[name]) for name in treatments]
        codes, kept = np.array([own for own, _ in coded]), np.arange(len(treatments))
        while True:
            present = [np.unique(own[kept], return_counts=True) for own in codes]
            shape = [len(own) for own, _ in present]
            if np.prod(shape) == len(kept):
                break
            # The share of its combinations that a level has, times a constant.
            fills = [counts * len(counts) for _, counts in present]
            factor = int(np.argmin([own.min() for own in fills]))
            kept = kept[codes[factor, kept] != present[factor][0][fills[factor].argmin()]]
        levels = [
            [names[k] for k in own] for (_, names), (own, _) in zip(coded, present, strict=True)
        ]
        in_order = kept[np.lexsort(codes[::-1, kept])]
        return cls(list(treatments), levels, in_order.reshape(shape))

    @property
    def crossed(self) -> list[str]:
        """The factors that have levels to compare."""
        return [name for name, own in zip(self.factors, self.levels, strict=True) if len(own) > 1]

    def _axis(self, factor: str) -> int:
        if factor not in self.factors:
            raise ModelError(
                f"{factor!r} is not a treatment factor. {choices(factor, self.factors)}"
            )
        if factor not in self.crossed:
            raise ModelError(
                f"The levels of {factor} were not all tried with the same levels of the other "
                "factors, so it has no main effect. Compare treatments with overall.combine()."
            )
        return self.factors.index(factor)

    def margin(self, values: np.ndarray, *factors: str) -> tuple[pd.DataFrame, np.ndarray]:
        """Keys, and (level, …, draw) averaged evenly over the levels of the other factors."""
        axes = [self._axis(name) for name in factors]
        if len(set(axes)) < len(axes):
            raise ModelError("An interaction is between two different factors.")
        moved = np.moveaxis(values[self.cells], axes, range(len(axes)))
        keys = pd.MultiIndex.from_product([self.levels[axis] for axis in axes], names=factors)
        return keys.to_frame(index=False), moved.mean(axis=tuple(range(len(axes), moved.ndim - 1)))

    def interaction(
        self, values: np.ndarray, first: str, second: str
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Ratios of ratios, against the first level of each. At 1, the two effects multiply."""
        keys, means = self.margin(values, first, second)
        with np.errstate(all="ignore"):
            ratios = means[1:, 1:] / means[:1, 1:] / (means[1:, :1] / means[:1, :1])
        later = np.arange(len(keys)).reshape(means.shape[:2])[1:, 1:].ravel()
        return keys.iloc[later].reset_index(drop=True), ratios.reshape(len(later), -1)
