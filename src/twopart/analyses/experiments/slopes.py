"""The slopes that an outcome is adjusted by: a ridge regression within each arm and stratum.

The arms share their slopes, so no arm's fit is carried out to another's outliers. A useless column
then costs one degree of freedom at most, however skewed it is, and shrinkage takes most of that
back. An arm's own slopes are shrunk towards the shared ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twopart.analyses.experiments.basis import BY_ARM, LEVELS, Basis
from twopart.analyses.experiments.units import Units, renumbered, summing

BLOCK = 20_000  # rows that are held in full at a time
_DENSE_WIDTH = 200
_MOST_BY_ARM = 300  # columns, over all arms
_MOST_USED = 1 / 3  # of the degrees of freedom
_PENALTIES = 1e-8, 1e8
_STEPS = 30


def products(x: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """The weighted sums of the products of columns."""
    if x.shape[1] > _DENSE_WIDTH and x.nnz < 0.1 * np.prod(x.shape):
        return (x.T @ (sparse.diags_array(weights) @ x)).toarray()
    total = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(weights), BLOCK):
        block = x[start : start + BLOCK].toarray()
        block *= np.sqrt(weights[start : start + BLOCK, None])
        total += block.T @ block
    return total


def _about_means(x: sparse.csr_array, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`products`, about each group's means."""
    group = renumbered(group)
    return products(x, weights) - products(
        summing(group, weights) @ x, 1 / np.bincount(group, weights)
    )


def _cluster_ratio(units: Units, y: np.ndarray) -> float:
    """The variance between clusters over that within them, by the analysis of variance."""
    weights, pieces = units.weights, units.piece.max() + 1
    within, about_cells = (
        _about_means(sparse.csr_array(y[:, None]), weights, group)[0, 0]
        for group in (units.piece, units.cell)
    )
    between = (about_cells - within) / max(pieces - units.strata * units.arms, 1)
    if weights.sum() < pieces + 1 or between <= 0:
        return 0.0
    within = max(within / (weights.sum() - pieces), 1e-4 * between)
    return max(between / within - 1, 0) * pieces / weights.sum()


@dataclass(frozen=True)
class Slopes:
    in_base: np.ndarray  # (arm, base column, response)
    used: np.ndarray  # the degrees of freedom that each arm gave up
    error: np.ndarray  # what their uncertainty adds to the covariance of (response, arm)


class Moments:
    """For each arm, the sums of products of the base and the responses: all that a fit needs.

    They are split into those between independent units and those within clusters. A large cluster
    counts for less than its rows, as in generalised least squares.
    """

    def __init__(self, units: Units, basis: Basis, responses: np.ndarray) -> None:
        self.units, self.basis, self.responses = units, basis, responses.shape[1]
        self.squares = units.weights @ basis.base.power(2)
        self.between, self.within = list[np.ndarray](), list[np.ndarray]()
        x = sparse.hstack([basis.base, responses], format="csr")
        ratio = 0.0 if units.cluster is None else _cluster_ratio(units, responses[:, 0])
        for arm in range(units.arms):
            rows = np.flatnonzero(units.arm == arm)
            own, weights, stratum = x[rows], units.weights[rows], units.stratum[rows]
            if units.cluster is not None:
                piece = renumbered(units.piece[rows])
                self.within.append(_about_means(own, weights, piece))
                sizes, first = np.bincount(piece, weights), np.unique(piece, return_index=True)[1]
                own = summing(piece, weights / sizes[piece]) @ own
                weights, stratum = sizes / (1 + sizes * ratio), stratum[first]
            self.between.append(_about_means(own, weights, stratum))


class Regression:
    """`factors` scale the shared slopes in each arm, as a lift does."""

    def __init__(self, moments: Moments, factors: np.ndarray) -> None:
        units, basis, arms = moments.units, moments.basis, np.arange(moments.units.arms)
        self._units, self._responses = units, moments.responses
        by_arm = np.flatnonzero(basis.by_arm)
        by_arm = by_arm if len(by_arm) * units.arms <= _MOST_BY_ARM else by_arm[:0]
        columns = sparse.hstack([basis.columns, *[basis.columns[:, by_arm]] * units.arms], "csc")
        self._kind = np.append(basis.kind, np.full(len(by_arm) * units.arms, BY_ARM))
        self._arm = np.append(np.full(len(basis.kind), -1), arms.repeat(len(by_arm)))
        # For each arm, how the base makes the columns. Other arms' own columns are 0 in it.
        self._maps = [
            columns * np.where(self._arm < 0, factors[arm], self._arm == arm) for arm in arms
        ]
        self._between = self._mapped(moments.between)
        self._total = self._between + self._mapped(moments.within)
        self._freedom = max(units.assigned.sum() - units.strata * units.arms, 1.0)
        self._standardise(columns.power(2).T @ moments.squares)

    def _mapped(self, of_arms: list[np.ndarray]) -> np.ndarray:
        total = np.zeros((len(self._kind) + self._responses,) * 2)
        for own_map, own in zip(self._maps, of_arms, strict=False):
            mapped = sparse.block_diag([own_map, sparse.eye_array(self._responses)], format="csc")
            total += mapped.T @ own @ mapped
        return total

    def _standardise(self, raw_squares: np.ndarray) -> None:
        """Columns that do not vary are dropped, and the rest scaled so that a penalty suits all."""
        squares = np.diag(self._total)[: len(self._kind)]
        kept = np.flatnonzero(squares > 1e-11 * raw_squares + 1e-300)
        self._kind, self._arm, squares = self._kind[kept], self._arm[kept], squares[kept]
        for kind in np.unique(self._kind[self._kind >= LEVELS]):  # a rare level is shrunk more
            squares[self._kind == kind] = squares[self._kind == kind].mean()
        scale = np.append(squares**-0.5, np.ones(self._responses))
        places = np.append(kept, len(self._total) - self._responses + np.arange(self._responses))
        self._between, self._total = (
            each[np.ix_(places, places)] * np.outer(scale, scale)
            for each in (self._between, self._total)
        )
        self._maps = [own.tocsc()[:, kept] * squares**-0.5 for own in self._maps]

    def _solved(
        self, penalties: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The inverse, the slopes, the freedom that each column takes from the independent units,
        and the covariance of the residuals."""
        width = len(penalties)
        inverse = np.linalg.inv(self._total[:width, :width] + np.diag(penalties))
        slopes = inverse @ self._total[:width, width:]
        used = np.einsum("jk,jk->j", inverse, self._between[:width, :width])
        left = np.vstack([-slopes, np.eye(self._responses)])
        return (
            inverse,
            slopes,
            used,
            left.T @ self._between @ left / max(self._freedom - used.sum(), 1),
        )

    def _penalties(self, guide: np.ndarray) -> np.ndarray:
        """One for each kind of column, by MacKay's steps up the marginal likelihood."""
        kind = renumbered(self._kind)
        penalties, before = np.full(len(kind), 1.0), np.zeros(kind.max(initial=-1) + 1)
        for _ in range(_STEPS if len(kind) else 0):
            inverse, slopes, _, noise = self._solved(penalties)
            known = np.bincount(kind, 1 - penalties * np.diag(inverse))
            if np.abs(known - before).max() < 0.002 * (1 + known.sum()):
                break
            before, sizes = known, np.bincount(kind, (slopes @ guide) ** 2)
            penalties = np.clip(known * (guide @ noise @ guide) / (sizes + 1e-300), *_PENALTIES)[
                kind
            ]
        while self._solved(penalties)[2].sum() > _MOST_USED * self._freedom:
            penalties = 2 * penalties
        return penalties

    def fit(self, guide: np.ndarray, imbalance: np.ndarray) -> Slopes:
        """Shrunk as suits the sum of responses that `guide` weighs.

        `imbalance`, (arm, base column), is how far each arm's averages are from everyone's.
        """
        inverse, slopes, used, noise = self._solved(self._penalties(guide))
        sizes, own = self._units.sizes, self._arm >= 0
        by_arm = np.bincount(self._arm[own], used[own], len(sizes))
        gaps = np.array([gap @ each for gap, each in zip(imbalance, self._maps, strict=True)])
        return Slopes(
            np.array([each @ slopes for each in self._maps]),
            used[~own].sum() * sizes / sizes.sum() + by_arm,
            np.kron(noise, gaps @ inverse @ gaps.T),
        )
