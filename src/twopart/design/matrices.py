"""What the formulas make of a table: the numbers that the sampler and predictions work from."""

from dataclasses import dataclass

import numpy as np

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Dense:
    """One term's columns, held in full."""

    names: tuple[str, ...]
    values: np.ndarray  # (rows, columns), Fortran order


@dataclass(frozen=True)
class Indexed:
    """One term's columns where a row is non-zero in at most one: a factor costs one column."""

    names: tuple[str, ...]
    index: np.ndarray  # int32, the row's column; −1 for none (a reference level)
    values: np.ndarray | None = None  # the row's entry, if it is not 1


@dataclass(frozen=True)
class Coupling:
    """Another part's whole linear predictor as a column, times `values` in an interaction."""

    source: str
    name: str | None  # the coefficient's column name; None in `offset(part(…))`, which has none
    values: np.ndarray | None = None


@dataclass(frozen=True)
class PartMatrix:
    """A part's fixed terms. The intercept is a `Dense` term of its own named `INTERCEPT`."""

    terms: tuple[Dense | Indexed, ...]
    couplings: tuple[Coupling, ...] = ()
    offset: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        """Column names in the order of the part's coefficients: terms, then couplings."""
        coupled = [coupling.name for coupling in self.couplings if coupling.name]
        return [name for term in self.terms for name in term.names] + coupled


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
class Grouping:
    """A grouping factor and all that varies by it, in every part."""

    name: str  # such as "block" or "site:block"
    levels: tuple[str, ...]  # the fitted levels' labels
    # int32, each row's level. In new data, unseen levels are numbered on from len(levels).
    codes: np.ndarray
    # Effects in one set are correlated; the level's come first. Sets are independent.
    sets: tuple[tuple[GroupEffect, ...], ...]


@dataclass(frozen=True)
class Matrices:
    n_rows: int
    parts: dict[str, PartMatrix]  # every part of the family, each after those it refers to
    groupings: tuple[Grouping, ...] = ()
