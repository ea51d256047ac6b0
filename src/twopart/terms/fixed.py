"""A part's fixed terms: its columns, its offset, and the coefficients of its couplings."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from twopart.columns.matrices import Dense, Indexed, PartMatrix
from twopart.columns.moments import ColumnMoments
from twopart.families.parts import COEFFICIENT_SD
from twopart.priors import Normal, ScalarPrior
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.coefficients import CoefficientPriors, CouplingChoice, CouplingPriors
from twopart.terms.names import coefficient_name
from twopart.terms.sample import Sample
from twopart.terms.sparse import Defaults, level_by_level, may_be_sparse, near_the_data
from twopart.terms.term import Block, Parameter, Term, TermDraws, TermPrior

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
        self._coupled = any(other.couplings for other in matrices.values())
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
        usual = defaults = self._usual_defaults(book, moments, joint)
        if self._heeds_zeros(book, names, moments):
            defaults = self._near_the_data(book, usual, moments.anchor, term_of, by_level)
        choices = self._coefficient_choices(book, names, moments.anchor, defaults, usual)
        couplings = self._coupling_choices(book)
        coefficients = CoefficientPriors(
            part=self.part,
            names=names,
            choices=choices,
            term_of=term_of,
            owners=self._owners,
            by_level=by_level,
            basis=defaults.basis,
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

    def _mean_offset(self, book: PriorBook) -> float:
        """What the offsets add on average, the anchor need not."""
        offset = 0.0 if self.matrix.offset is None else book.mean(self.matrix.offset)
        return offset + sum(
            book.scales[c.source].typical for c in self.matrix.couplings if not c.name
        )

    def _usual_defaults(
        self, book: PriorBook, moments: ColumnMoments, joint: np.ndarray
    ) -> Defaults:
        basis, spreads = _basis(moments, ~joint & ~moments.indicator, joint)
        scale, offset, anchor = book.scales[self.part], self._mean_offset(book), moments.anchor
        centres, starts = (
            np.where(anchor, each - offset, 0.0) for each in (scale.centre, scale.typical)
        )
        return Defaults(basis, centres, COEFFICIENT_SD * (scale.unit / spreads), starts)

    def _heeds_zeros(self, book: PriorBook, names: list[str], moments: ColumnMoments) -> bool:
        """Not where a coupling informs the part, nor where a prior was given for some of it."""
        if self.part not in book.blind or self._coupled or not may_be_sparse(self.matrix, moments):
            return False
        return book.find([self.part, *names])[1] is None

    def _near_the_data(
        self,
        book: PriorBook,
        defaults: Defaults,
        anchor: np.ndarray,
        term_of: np.ndarray,
        by_level: list[int],
    ) -> Defaults:
        terms, blind, offset = self.matrix.terms, book.blind[self.part], self._mean_offset(book)
        own_offsets = 0.0 if self.matrix.offset is None else self.matrix.offset
        shown = None if blind.shown is None else blind.shown - own_offsets
        blind = replace(blind, centre=blind.centre - offset, shown=shown)
        for k in by_level if len(by_level) == 1 else ():
            wide = terms[k]
            assert isinstance(wide, Indexed)
            defaults = level_by_level(defaults, wide, np.flatnonzero(term_of == k), anchor, blind)
        joint = np.flatnonzero(~np.isin(term_of, by_level))
        if not anchor[joint].any() and by_level:
            return defaults
        matrix = PartMatrix(tuple(term for k, term in enumerate(terms) if k not in by_level))
        return near_the_data(
            defaults, matrix, joint, book.seen_moments(matrix, blind), blind, book.weights
        )

    def _coefficient_choices(
        self,
        book: PriorBook,
        names: list[str],
        anchor: np.ndarray,
        defaults: Defaults,
        usual: Defaults,
    ) -> list[Choice]:
        combined = (np.count_nonzero(defaults.basis, axis=1) > 1) | (
            anchor & bool(self.matrix.couplings)
        )
        changed = ~np.isclose(defaults.sds, usual.sds) | ~np.isclose(
            defaults.basis, usual.basis
        ).all(axis=1)
        choices = []
        for k, name in enumerate(names):
            note = ", with the other columns centred" if combined[k] else ""
            note += book.scales[self.part].drift_note if anchor[k] else ""
            note = ", on a sum of coefficients that suits the zeros" if changed[k] else note
            sd, start = float(defaults.sds[k]), float(defaults.starts[k])
            default, keys = Normal(float(defaults.centres[k]), sd), [name, self.part]
            choices.append(
                book.choose(
                    keys, default, start, sd / COEFFICIENT_SD, note=note, coefficient_of=self.part
                )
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
