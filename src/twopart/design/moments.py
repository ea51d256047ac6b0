"""The means and covariances of a part's columns: for default priors, and to refuse repeats."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from twopart.design.matrices import INTERCEPT, Dense, Indexed, PartMatrix, cross
from twopart.errors import DataError


@dataclass(frozen=True)
class ColumnMoments:
    means: np.ndarray
    covariance: np.ndarray
    indicator: np.ndarray  # the columns of zeros and ones
    # The columns that add up to 1 in every row: an intercept, or all the levels of a category.
    anchor: np.ndarray


def _is_anchor(term: Dense | Indexed) -> bool:
    if isinstance(term, Indexed):
        return term.values is None and bool(term.index.min() >= 0)
    return term.names == (INTERCEPT,)


def column_moments(part: str, matrix: PartMatrix, weights: np.ndarray) -> ColumnMoments:
    """Without an anchor the moments are about zero, since nothing could absorb a shift."""
    shares, terms = weights / weights.sum(), matrix.terms
    anchor = next((term for term in terms if _is_anchor(term)), None)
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
    moments = ColumnMoments(means, covariance, indicator, anchored)
    _refuse_repeats(part, matrix.names, moments)
    return moments


def _refuse_repeats(part: str, names: list[str], moments: ColumnMoments) -> None:
    places = np.arange(len(moments.means))
    places = np.delete(places, np.flatnonzero(moments.anchor)[:1])
    covariance = moments.covariance[np.ix_(places, places)]
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    if (flat := spread <= 1e-11 * np.abs(moments.means[places])).any():
        raise DataError(
            f"In the {part} part, {names[places[flat.argmax()]]} is the same in every row, so "
            "its effect cannot be told. Remove the term, or merge categories that have no rows."
        )
    if not len(places):
        return
    correlation = covariance / np.outer(spread, spread)
    root, failed = lapack.dpotrf(correlation, lower=True)
    small = np.flatnonzero(np.diag(root)[: failed - 1 if failed else None] < 1e-6)
    if len(small) or failed:
        at = small[0] if len(small) else failed - 1
        shares = np.abs(np.linalg.solve(correlation[:at, :at], correlation[:at, at]))
        others = [names[places[k]] for k in np.flatnonzero(shares > 1e-4 * shares.max())]
        listed = ", ".join(others[:6]) + (", …" if len(others) > 6 else "")
        raise DataError(
            f"In the {part} part, {names[places[at]]} is collinear with {listed}: it follows "
            "from them, so their effects cannot be told apart. Remove one of these terms."
        )
