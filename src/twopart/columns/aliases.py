"""Columns that follow from others, as with an empty cell of a factorial, and what that hides.

Such columns are left out of the fit. A new row that breaks the relation among the columns asks for
something that the data cannot estimate.
"""

from dataclasses import dataclass, replace

import numpy as np

from twopart.columns.matrices import INTERCEPT, Dense, Indexed, PartMatrix
from twopart.columns.moments import Repeat, column_moments, repeats


@dataclass(frozen=True)
class Aliases:
    dropped: list[str]
    # One random mixture of the relations: in every fitted row, columns · relation = constant.
    relation: list[float]
    constant: float
    tolerance: float

    def apply(self, matrix: PartMatrix) -> PartMatrix:
        gaps = np.abs(matrix.times(np.array(self.relation)) - self.constant)
        terms = (_without(term, set(self.dropped)) for term in matrix.terms)
        kept = tuple(term for term in terms if term.names)
        return replace(matrix, terms=kept, unknown=gaps > self.tolerance)


def _without(term: Dense | Indexed, dropped: set[str]) -> Dense | Indexed:
    kept = np.array([name not in dropped for name in term.names])
    names = tuple(name for name in term.names if name not in dropped)
    if isinstance(term, Dense):
        return term if kept.all() else Dense(names, np.asfortranarray(term.values[:, kept]))
    places = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
    return Indexed(names, places[term.index], term.values)


def _is_one_full_category(matrix: PartMatrix) -> bool:
    """The commonest design of all needs no search: one category, every level of which occurs."""
    *others, last = matrix.terms
    if [term.names for term in others] not in ([], [(INTERCEPT,)]) or not isinstance(last, Indexed):
        return False
    counts = np.bincount(last.index + 1, minlength=1 + len(last.names))
    return last.values is None and bool(counts[0 if others else 1 :].all())


def find_aliases(matrix: PartMatrix, structural: np.ndarray, rows: int) -> Aliases | None:
    """`structural` marks the columns of categories and interactions.

    A plain number that repeats other plain numbers is a slip, and is kept to be refused.
    """
    if not structural.any() or _is_one_full_category(matrix):
        return None
    moments = column_moments(matrix, np.ones(rows))

    def is_structural(repeat: Repeat) -> bool:
        return bool(structural[repeat.column] or structural[repeat.others].any())

    if not (found := list(filter(is_structural, repeats(matrix, moments)))):
        return None
    spreads, rng = np.sqrt(np.abs(np.diag(moments.covariance))), np.random.default_rng(0)
    relation = np.zeros(len(spreads))
    for repeat in found:
        size = max(spreads[repeat.column], abs(moments.means[repeat.column])) or 1.0
        relation += repeat.relation * rng.uniform(1, 2) / size
    values = matrix.times(relation)
    tolerance = max(100 * float(np.ptp(values)), 1e-9)
    names = matrix.names
    dropped = [names[column] for column in sorted(repeat.column for repeat in found)]
    return Aliases(dropped, relation.tolist(), float(values.mean()), tolerance)
