"""Which group each row is in, and which effects vary by group."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from twopart import limits
from twopart.columns.maker import match_labels
from twopart.columns.matrices import INTERCEPT
from twopart.errors import LimitError
from twopart.tables import combined_levels, label


@dataclass(frozen=True)
class Grouping:
    name: str  # such as "block" or "site:block"
    levels: tuple[str, ...]  # the fitted levels' labels
    # int32, each row's level. In new data, unseen levels are numbered on from len(levels).
    codes: np.ndarray
    known: bool = True  # whether the rows have its columns

    @classmethod
    def of(
        cls, frame: pd.DataFrame, by: tuple[str, ...], fitted: dict[str, list[str]]
    ) -> "Grouping":
        """`fitted` has each grouping's levels, and gains them the first time."""
        name = ":".join(by)
        known = all(column in frame for column in by)
        if not known:
            codes, present = np.zeros(len(frame), dtype=np.int64), [""]
        else:
            codes, found = combined_levels(frame, by)
            escape = ":" if len(by) == 1 else "::"  # keeps a:b with c apart from a with b:c
            present = [":".join(label(v).replace(":", escape) for v in each) for each in found]
        if name not in fitted and len(present) > limits.GROUP_LEVELS:
            raise LimitError(
                f"{name} has {len(present):,} groups; the limit is {limits.GROUP_LEVELS:,}."
            )
        levels = fitted.setdefault(name, present)
        if levels is not present:
            places = match_labels(present, levels)
            places[places < 0] = len(levels) + np.arange((places < 0).sum())
            codes = places[codes]
        return cls(name, tuple(levels), codes.astype(np.int32), known)


@dataclass(frozen=True)
class GroupEffect:
    """A coefficient that varies by group."""

    part: str
    column: str  # `INTERCEPT` or a slope's column name
    values: np.ndarray | None = None  # the slope's column

    @property
    def label(self) -> str:
        return self.part if self.column == INTERCEPT else f"{self.part}[{self.column}]"


@dataclass(frozen=True)
class EffectSet:
    """Effects of one grouping that are correlated; the level's come first."""

    grouping: Grouping
    effects: tuple[GroupEffect, ...]

    @property
    def names(self) -> list[str]:
        """Such as `level|block`; one level's effect is `level|block[3]`."""
        return [f"{effect.label}|{self.grouping.name}" for effect in self.effects]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.names]

    @property
    def cor_names(self) -> dict[tuple[int, int], str]:
        """By the positions of the two effects."""
        labels = [effect.label for effect in self.effects]
        return {
            (i, j): f"cor({labels[i]},{labels[j]}|{self.grouping.name})"
            for i, j in combinations(range(len(labels)), 2)
        }
