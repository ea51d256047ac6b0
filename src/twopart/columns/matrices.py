"""What the formulas make of a table: the numbers that the sampler and predictions work from."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twopart.limits import refuse_matrix

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Dense:
    """One term's columns, held in full."""

    names: tuple[str, ...]
    values: np.ndarray  # (rows, columns), Fortran order

    def dense(self) -> np.ndarray:
        return self.values

    def take(self, rows: np.ndarray | slice) -> "Dense":
        return Dense(self.names, self.values.T[:, rows].T)

    def scaled(self, by: np.ndarray) -> "Dense":
        return Dense(self.names, self.values * by[:, None])

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return self.values @ coefficients


@dataclass(frozen=True)
class Indexed:
    """One term's columns where a row is non-zero in at most one: a factor costs one column."""

    names: tuple[str, ...]
    index: np.ndarray  # int32, the row's column; −1 for none (a reference level)
    values: np.ndarray | None = None  # the row's entry, if it is not 1

    @property
    def entries(self) -> np.ndarray:
        return (self.index >= 0) * (1.0 if self.values is None else self.values)

    def dense(self) -> np.ndarray:
        return ((np.arange(len(self.names))[:, None] == self.index) * self.entries).T

    def take(self, rows: np.ndarray | slice) -> "Indexed":
        values = None if self.values is None else self.values[rows]
        return Indexed(self.names, self.index[rows], values)

    def scaled(self, by: np.ndarray) -> "Indexed":
        return Indexed(self.names, self.index, self.entries * by)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """The columns times a vector, or times a matrix with a column for each draw."""
        return (coefficients[self.index].T * self.entries).T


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
    unknown: np.ndarray | None = None  # the rows whose predictor the fitted data cannot estimate

    @property
    def names(self) -> list[str]:
        """Column names in the order of the part's coefficients: terms, then couplings."""
        coupled = [coupling.name for coupling in self.couplings if coupling.name]
        return [name for term in self.terms for name in term.names] + coupled

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """The terms' columns times a vector, or times a matrix."""
        ends = np.cumsum([len(term.names) for term in self.terms])
        pieces = zip(self.terms, np.split(coefficients, ends[:-1]), strict=True)
        return sum(term.times(own) for term, own in pieces)  # type: ignore[return-value]

    def written_out(self) -> np.ndarray:
        """The terms' columns in full, (row, column)."""
        for term in self.terms:
            if isinstance(term, Indexed):
                refuse_matrix(term.names[0], len(term.index), len(term.names))
        return np.hstack([term.dense() for term in self.terms])


def cross(left: Dense | Indexed, right: Dense | Indexed, weights: np.ndarray) -> np.ndarray:
    """leftᵀ · diag(weights) · right, without writing out an `Indexed` term."""
    if isinstance(left, Dense):
        if isinstance(right, Indexed):
            return cross(right, left, weights).T
        return (left.values.T * weights) @ right.values
    index, weighted, height = np.maximum(left.index, 0), left.entries * weights, len(left.names)
    if isinstance(right, Dense):
        return np.array([np.bincount(index, weighted * x, height) for x in right.values.T]).T
    cell = index * np.int64(len(right.names)) + np.maximum(right.index, 0)
    sums = np.bincount(cell, weighted * right.entries, height * len(right.names))
    return sums.reshape(height, -1)


def summing(
    group: np.ndarray, weights: np.ndarray | None = None, groups: int | None = None
) -> sparse.csc_array:
    """(group, row): the matrix that takes weighted sums of rows within each group."""
    entries = np.ones(len(group)) if weights is None else weights, group, np.arange(len(group) + 1)
    return sparse.csc_array(entries, (groups or group.max() + 1, len(group)))
