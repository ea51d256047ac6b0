"""How rows were assigned: their arms, clusters and strata."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from twopart.columns import matrices


def renumbered(codes: np.ndarray) -> np.ndarray:
    """From 0 with no gaps, in the same order."""
    return pd.factorize(codes, sort=True)[0]


def summing(group: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """By rows, which are then quick to pick."""
    return matrices.summing(group, weights).tocsr()


@dataclass(frozen=True)
class Units:
    """A row with a weight stands for that many rows. A cell is one arm in one stratum."""

    arms: int
    arm: np.ndarray
    weights: np.ndarray
    cluster: np.ndarray | None
    stratum: np.ndarray

    def take(self, rows: np.ndarray) -> "Units":
        cluster = None if self.cluster is None else renumbered(self.cluster[rows])
        stratum = renumbered(self.stratum[rows])
        return Units(self.arms, self.arm[rows], self.weights[rows], cluster, stratum)

    @property
    def strata(self) -> int:
        return int(self.stratum.max(initial=0)) + 1

    @cached_property
    def cell(self) -> np.ndarray:
        return self.stratum * self.arms + self.arm

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sums, (stratum, arm)."""
        return np.bincount(self.cell, values, self.strata * self.arms).reshape(-1, self.arms)

    @cached_property
    def piece(self) -> np.ndarray:
        """The rows of one cluster in one cell make a piece. Without clusters, each row is one."""
        if self.cluster is None:
            return np.arange(len(self.arm))
        return renumbered(self.cluster * self.strata * self.arms + self.cell)

    @cached_property
    def piece_size(self) -> np.ndarray:
        """For each row, the number of rows that were assigned along with it."""
        if self.cluster is None:
            return np.ones(len(self.arm))
        return np.bincount(self.piece, self.weights)[self.piece]

    @cached_property
    def assigned(self) -> np.ndarray:
        """For each row, how many independent units it makes: a fraction, if it is in a cluster."""
        return self.weights / self.piece_size

    def count(self, rows: np.ndarray) -> float:
        """How many independent units these rows are in."""
        if self.cluster is None:
            return float(self.weights[rows].sum())
        return len(pd.unique(self.cluster[rows]))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The independent units of each arm."""
        return np.array([self.count(self.arm == arm) for arm in range(self.arms)])

    @property
    def free(self) -> np.ndarray:
        """Each arm's degrees of freedom. Matched pairs leave half, in their differences."""
        return np.maximum(self.sizes - self.strata, self.sizes / 2)

    @cached_property
    def independent(self) -> sparse.csr_array:
        """It turns rows' influences into terms whose squares add up to a variance."""
        if self.cluster is None:
            return sparse.diags_array(np.sqrt(self.weights), format="csr")
        return summing(self.cluster, self.weights)

    def comparable(self) -> np.ndarray:
        """The rows whose stratum has every arm."""
        return self.by_cell(self.weights).min(axis=1)[self.stratum] > 0
