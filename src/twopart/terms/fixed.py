"""A part's fixed terms: its columns, its offset, and the coefficients of its couplings."""

import math
from collections.abc import Mapping

import numpy as np

from twopart.columns.matrices import Dense, Indexed, PartMatrix
from twopart.columns.moments import ColumnMoments
from twopart.priors import Normal, ScalarPrior
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.coefficients import CoefficientPriors, CouplingChoice, CouplingPriors
from twopart.terms.names import coefficient_name
from twopart.terms.sample import Sample
from twopart.terms.term import Block, Parameter, Term, TermDraws, TermPrior

COEFFICIENT_SD = 2.5  # of the default priors, in the part's units
COUPLING_SD = 1.5
WIDE_TERM = 100  # a category with more columns is sampled level by level, like a group effect
OFFSET = "offset"  # the owner of every offset, whose coefficient is 1


class Fixed(Term):
    """`matrices` has every part's, since a part that feeds a coupling is sampled differently."""

    def __init__(self, part: str, matrices: Mapping[str, PartMatrix]) -> None:
        self.part, self.parts, self.matrix = part, (part,), matrices[part]
        self._feeds_coupling = any(
            coupling.source == part and coupling.name
            for other in matrices.values()
            for coupling in other.couplings
        )
        self._owners = [f"{part}, term {k}" for k in range(len(self.matrix.terms))]

    def _names(self, columns: Dense | Indexed) -> list[str]:
        return [coefficient_name(self.part, name) for name in columns.names]

    def blocks(self) -> list[Block]:
        pairs = zip(self.matrix.terms, self._owners, strict=True)
        blocks = [Block(self.part, columns, owner) for columns, owner in pairs]
        if self.matrix.offset is not None:
            blocks.append(Block(self.part, Dense((OFFSET,), self.matrix.offset[:, None]), OFFSET))
        return blocks

    def parameters(self) -> list[Parameter]:
        return [Parameter(coefficient_name(self.part, n), self.part) for n in self.matrix.names]

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        values = {
            owner: np.array([sample.flat[name] for name in self._names(columns)])
            for columns, owner in zip(self.matrix.terms, self._owners, strict=True)
        }
        return TermDraws(values | {OFFSET: np.ones((1, sample.size))})

    def priors(self, book: PriorBook) -> list[TermPrior]:
        book.find([self.part])  # a known key, even if the part has no coefficient
        terms, moments = self.matrix.terms, book.moments(self.part, self.matrix)
        names = [name for columns in terms for name in self._names(columns)]
        term_of = np.repeat(np.arange(len(terms)), [len(columns.names) for columns in terms])
        by_level = [
            k
            for k in range(len(terms))
            if self._goes_by_level(k, moments.anchor[term_of == k], book)
        ]
        joint = ~np.isin(term_of, by_level)
        basis, spreads = _basis(moments, ~joint & ~moments.indicator, joint)
        choices = self._coefficient_choices(book, names, moments.anchor, basis, spreads)
        couplings = self._coupling_choices(book)
        coefficients = CoefficientPriors(
            part=self.part,
            names=names,
            choices=choices,
            term_of=term_of,
            owners=self._owners,
            by_level=by_level,
            basis=basis,
            anchor=moments.anchor,
            couplings=couplings,
            drift=book.scales[self.part].drift,
        )
        return [CouplingPriors(self.part, couplings), coefficients]

    def _goes_by_level(self, k: int, anchor: np.ndarray, book: PriorBook) -> bool:
        """Whitening suits a wide category, and one that a coupling's coefficient multiplies."""
        columns = self.matrix.terms[k]
        if not isinstance(columns, Indexed):
            return False
        suits = len(columns.names) > WIDE_TERM or (self._feeds_coupling and bool(anchor.all()))
        return suits and all(self._is_unbounded(name, book) for name in self._names(columns))

    def _is_unbounded(self, name: str, book: PriorBook) -> bool:
        prior = book.find([name, self.part])[1]
        if prior is None:
            return True
        whole = (0, 1) if book.probability_link(prior, self.part) else (-math.inf, math.inf)
        return isinstance(prior, ScalarPrior) and prior.bounds == whole

    def _coefficient_choices(
        self,
        book: PriorBook,
        names: list[str],
        anchor: np.ndarray,
        basis: np.ndarray,
        spreads: np.ndarray,
    ) -> list[Choice]:
        matrix, scale = self.matrix, book.scales[self.part]
        # What the offsets add on average, the anchor need not.
        offset = 0.0 if matrix.offset is None else book.mean(matrix.offset)
        offset += sum(book.scales[c.source].typical for c in matrix.couplings if not c.name)
        combined = (np.count_nonzero(basis, axis=1) > 1) | (anchor & bool(matrix.couplings))
        choices = []
        for k, name in enumerate(names):
            unit = float(scale.unit / spreads[k])
            centre, start = (scale.centre - offset, scale.typical - offset) if anchor[k] else (0, 0)
            note = ", with the other columns centred" if combined[k] else ""
            note += scale.drift_note if anchor[k] else ""
            default, keys = Normal(centre, COEFFICIENT_SD * unit), [name, self.part]
            choices.append(
                book.choose(keys, default, start, unit, note=note, coefficient_of=self.part)
            )
        return choices

    def _coupling_choices(self, book: PriorBook) -> list[CouplingChoice]:
        chosen = []
        for coupling in (each for each in self.matrix.couplings if each.name):
            name, source = coefficient_name(self.part, str(coupling.name)), coupling.source
            unit = book.scales[self.part].unit / book.scales[source].unit
            unit /= book.size(coupling.values)
            choice = book.choose([name, self.part], Normal(0, COUPLING_SD * unit), 0.0, unit)
            typical = book.scales[source].typical * book.mean(coupling.values)
            chosen.append(CouplingChoice(name, choice, source, typical))
        return chosen


def _basis(
    moments: ColumnMoments, left_out: np.ndarray, joint: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of coefficients that default priors are on, and the sd of their columns.

    Each column is centred, and a continuous one loses what indicators and earlier columns explain.
    Moving or rescaling a predictor then changes nothing. Columns `left_out` stay as they are.
    """
    covariance, means, anchor = moments.covariance, moments.means, moments.anchor
    basis, spreads = np.eye(len(means)), np.ones(len(means))
    spreads[left_out] = np.sqrt(np.diag(covariance)[left_out] * left_out.sum())
    continuous = np.flatnonzero(~moments.indicator & ~left_out)
    if len(continuous):
        # Regress on the indicators, one of the anchor's standing for the constant.
        flags = np.setdiff1d(np.flatnonzero(moments.indicator), np.flatnonzero(anchor)[:1])
        shared = covariance[np.ix_(flags, continuous)]
        slopes = np.linalg.solve(covariance[np.ix_(flags, flags)], shared)
        # A Cholesky factor of what is left regresses each column on those before it.
        root = np.linalg.cholesky(covariance[np.ix_(continuous, continuous)] - shared.T @ slopes)
        spreads[continuous] = np.diag(root)
        basis[np.ix_(continuous, continuous)] = (root / np.diag(root)).T
        basis[np.ix_(flags, continuous)] = slopes
        basis[np.ix_(anchor, continuous)] += means[continuous] - means[flags] @ slopes
    centred = moments.indicator & ~anchor & joint
    basis[anchor] += means[centred] @ basis[centred]
    return basis, spreads
