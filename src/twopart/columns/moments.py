"""The means and covariances of a part's columns: for default priors, and to find repeats."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from twopart.columns.matrices import INTERCEPT, Dense, Indexed, PartMatrix, cross
from twopart.errors import DataError, listed

# Shares of a column's variance that earlier columns leave unexplained.
_LEAST_SHARE = 1e-12
_DOUBTFUL_SHARE = 1e-7  # rounding in sums over many rows can come near this, so the rows decide


@dataclass(frozen=True)
class ColumnMoments:
    means: np.ndarray
    covariance: np.ndarray
    indicator: np.ndarray  # the columns of zeros and ones
    # The columns that add up to 1 in every row: an intercept, or all the levels of a category.
    anchor: np.ndarray


def is_anchor(term: Dense | Indexed) -> bool:
    if isinstance(term, Indexed):
        return term.values is None and bool(term.index.min() >= 0)
    return term.names == (INTERCEPT,)


def column_moments(matrix: PartMatrix, weights: np.ndarray) -> ColumnMoments:
    """Without an anchor the moments are about zero, since nothing could absorb a shift."""
    shares, terms = weights / weights.sum(), matrix.terms
    anchor = next((term for term in terms if is_anchor(term)), None)
    owner = np.repeat(np.arange(len(terms)), [len(term.names) for term in terms])
    dense = np.array([isinstance(term, Dense) for term in terms], dtype=bool)[owner]
    ones = Dense(("",), np.ones((len(shares), 1)))
    blocks: list[tuple[np.ndarray, Dense | Indexed]] = [
        (np.flatnonzero(owner == k), t) for k, t in enumerate(terms) if isinstance(t, Indexed)
    ]
    means, indicator = np.zeros(len(owner)), np.zeros(len(owner), dtype=bool)
    for places, term in blocks:
        means[places], indicator[places] = cross(term, ones, shares)[:, 0], term.values is None
    if dense.any():
        values = np.concatenate([term.values.T for term in terms if isinstance(term, Dense)])
        indicator[dense] = ((values == 0) | (values == 1)).all(axis=1)
        means[dense] = values @ shares
        values -= means[dense, None] * (anchor is not None)
        blocks.append((np.flatnonzero(dense), Dense((), values.T)))
    means *= anchor is not None
    covariance = -np.outer(means * ~dense, means * ~dense)
    for k, (rows, left) in enumerate(blocks):
        for columns, right in blocks[k:]:
            covariance[np.ix_(rows, columns)] += cross(left, right, shares)
            covariance[np.ix_(columns, rows)] = covariance[np.ix_(rows, columns)].T
    anchored = np.array([term is anchor for term in terms], dtype=bool)[owner]
    return ColumnMoments(means, covariance, indicator, anchored)


@dataclass(frozen=True)
class Repeat:
    """A column that is a constant plus a combination of earlier ones."""

    column: int
    relation: np.ndarray  # all the columns times this are the same in every row
    others: np.ndarray  # the earlier columns; none if it is simply constant


def _clearly_distinct(correlation: np.ndarray) -> bool:
    root, failed = lapack.dpotrf(correlation, lower=True)
    return not failed and bool((np.diag(root) ** 2 > _DOUBTFUL_SHARE).all())


def repeats(matrix: PartMatrix, moments: ColumnMoments) -> list[Repeat]:
    """By a Cholesky factorisation that passes over each column that has nothing left of its own."""
    size, anchor = len(moments.means), moments.anchor
    spread = np.sqrt(np.maximum(np.diag(moments.covariance), 0))
    # One of the anchor's columns stands for the constant, and its others are never at fault.
    constant = np.flatnonzero(anchor & (moments.means > 0))[:1]
    order = np.setdiff1d(np.arange(size), constant)
    order = order[np.argsort(~anchor[order], kind="stable")]
    flat = (spread <= np.where(moments.indicator, 1e-5, 1e-11) * np.abs(moments.means))[order]
    found = [Repeat(k, 1.0 * (np.arange(size) == k), order[:0]) for k in order[flat]]
    order = order[~flat]
    correlation = moments.covariance[np.ix_(order, order)] / np.outer(spread[order], spread[order])
    if not len(order) or _clearly_distinct(correlation):
        return found
    root = np.eye(len(order))  # a column that is passed over keeps its row of the identity

    def as_repeat(k: int) -> Repeat:
        slopes = solve_triangular(root[:k, :k].T, root[k, :k], check_finite=False)
        relation = np.zeros(size)
        relation[order[: k + 1]] = np.append(-slopes * spread[order[k]] / spread[order[:k]], 1)
        return Repeat(order[k], relation, order[:k][np.abs(slopes) > 1e-4 * np.abs(slopes).max()])

    def holds(repeat: Repeat) -> bool:
        gaps = matrix.times(repeat.relation) / spread[repeat.column]
        return bool((gaps.var() if anchor.any() else np.mean(gaps**2)) < _LEAST_SHARE)

    for k in range(len(order)):
        left = correlation[k:, k] - root[k:, :k] @ root[k, :k]
        repeat = as_repeat(k) if left[0] < _DOUBTFUL_SHARE else None
        if repeat and (left[0] < _LEAST_SHARE or holds(repeat)):
            found.append(repeat)
            root[k, :k] = 0.0
        else:
            root[k:, k] = left / np.sqrt(left[0])
    return found


def refuse_repeats(part: str, matrix: PartMatrix, moments: ColumnMoments) -> None:
    names = matrix.names
    for repeat in repeats(matrix, moments):
        if not len(repeat.others):
            raise DataError(
                f"In the {part} part, {names[repeat.column]} is the same in every row, so its "
                "effect cannot be told. Remove the term."
            )
        raise DataError(
            f"In the {part} part, {names[repeat.column]} is collinear with "
            f"{listed([names[k] for k in repeat.others])}: it follows from them, so their effects "
            "cannot be told apart. Remove one of these terms."
        )
