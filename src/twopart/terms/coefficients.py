"""Putting a part's coefficients on the tape.

Users see coefficients β, and a prior that they give is on β. Default priors are on combinations

    γ = basis · β − anchor · shift,

and the sampler moves γ too, whose entries are nearly independent. The `anchor` marks the columns
that add up to 1 in every row: an intercept, or all the levels of a category. Their γ is the
predictor in an average row. That includes what couplings add there, which `shift` takes back out.
The map is linear with determinant 1, so it needs no Jacobian.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from twopart.families import Drift
from twopart.priors import Normal
from twopart.tape.tape import Node, Value
from twopart.terms.choices import Choice
from twopart.terms.recorder import WHOLE_LINE, Recorder, or_zero
from twopart.terms.term import COEFFICIENTS, COUPLINGS, LevelSet, TermPrior

_ROUGH_SD = 1.7  # in a coefficient's units, for a prior that names no normal law like itself
_FEW_LEVELS = 64  # a category with no more is whitened before any group effects


class CouplingChoice(NamedTuple):
    name: str
    choice: Choice
    source: str
    typical: float  # the mean of the column that the coefficient multiplies


class CouplingPriors(TermPrior):
    stage = COUPLINGS

    def __init__(self, part: str, couplings: list[CouplingChoice]) -> None:
        self.parts, self._couplings = (part,), couplings

    def record(self, recorder: Recorder) -> list[LevelSet]:
        for name, choice, source, _ in self._couplings:
            if choice.bounds[0] < 0 < choice.bounds[1]:
                recorder.landmarks.couplings[recorder.tape.dimension] = source
            recorder.values[name] = value = recorder.scalar(choice)
            recorder.places[name] = value.at
        return []


@dataclass(kw_only=True)
class CoefficientPriors(TermPrior):
    part: str
    names: list[str]
    choices: list[Choice]
    term_of: np.ndarray  # for each coefficient, its position among `owners`
    owners: list[str]
    by_level: list[int]  # the terms that are whitened level by level; the rest are sampled jointly
    basis: np.ndarray
    anchor: np.ndarray
    couplings: list[CouplingChoice]
    drift: Drift | None

    def __post_init__(self) -> None:
        self.stage, self.parts = COEFFICIENTS, (self.part,)
        self.whitened = tuple(self.owners[k] for k in self.by_level)

    def record(self, recorder: Recorder) -> list[LevelSet]:
        return _Recording(self, recorder).record()


class _Recording:
    def __init__(self, priors: CoefficientPriors, recorder: Recorder) -> None:
        self.priors, self.recorder, self.tape = priors, recorder, recorder.tape
        self.given = np.array([choice.given for choice in priors.choices], dtype=bool)
        self.bounded = np.array([c.bounds != WHOLE_LINE for c in priors.choices], dtype=bool)
        by_level = np.isin(priors.term_of, priors.by_level)
        self.joint = np.flatnonzero(~by_level)
        # γ is β itself where β has to keep within bounds, or to be drawn or whitened by its prior.
        direct = self.bounded | (self.given & (recorder.prior_only | by_level))
        self.basis = np.where(direct[:, None], np.eye(len(direct)), priors.basis)
        self.anchor = (priors.anchor & ~direct).astype(float)
        slopes = [recorder.values[each.name] for each in priors.couplings]
        typical = [-each.typical for each in priors.couplings]
        self.shift = self.tape.dot(slopes, typical, recorder.drift(priors.drift))

    def record(self) -> list[LevelSet]:
        joint = self._record_joint() if len(self.joint) else None
        level_sets = []
        for term in self.priors.by_level:
            size = int((self.priors.term_of == term).sum())
            record = partial(self._record_by_level, term, joint)
            level_sets.append(LevelSet(size if size > _FEW_LEVELS else 0, record))
        return level_sets

    def _choices(self, members: np.ndarray) -> list[Choice]:
        return [self.priors.choices[k] for k in members]

    def _combinations(self, choices: list[Choice]) -> Node:
        """γ from new coordinates, without its prior."""
        if self.recorder.prior_only or any(choice.bounds != WHOLE_LINE for choice in choices):
            return self.tape.gather([self.recorder.bounded(choice).at for choice in choices])
        scales, starts = np.array([(choice.scale, choice.start) for choice in choices]).T
        return self.tape.unknown(len(choices)).fma(scales, starts)

    def _report(self, members: np.ndarray, values: Node) -> None:
        names = [self.priors.names[k] for k in members]
        self.recorder.places |= dict(zip(names, values.places.tolist(), strict=True))

    def _note_unbounded(self, coordinates: list[int]) -> None:
        self.recorder.landmarks.coefficients.setdefault(self.priors.part, []).extend(coordinates)

    def _record_joint(self) -> Node:
        """β = basis⁻¹ · (γ + anchor · shift), for the terms that are sampled together."""
        tape, members, choices = self.tape, self.joint, self._choices(self.joint)
        self._note_unbounded((tape.dimension + np.flatnonzero(~self.bounded[members])).tolist())
        gamma = self._combinations(choices)
        beta = tape.fma(or_zero(self.anchor[members]), self.shift, gamma)
        basis = self.basis[np.ix_(members, members)]
        if np.count_nonzero(basis) > len(members):
            beta = tape.times(np.linalg.inv(basis), beta)
        if not self.recorder.prior_only:
            given = self.given[members]
            places = np.where(given, beta.places, gamma.places)
            self.recorder.add_priors(choices, places, beta if given.all() else gamma)
        self._report(members, beta)
        term_of = self.priors.term_of[members]
        for term in np.unique(term_of):
            own = beta.places[term_of == term]
            whole = len(own) == len(members)
            self.recorder.values[self.priors.owners[term]] = beta if whole else tape.gather(own)
        return beta

    def _record_by_level(self, term: int, joint: Node | None) -> None:
        """β = γ + anchor · shift − basis · (the joint β), since its own basis is the identity."""
        members, owner = np.flatnonzero(self.priors.term_of == term), self.priors.owners[term]
        moved = self.tape.fma(or_zero(self.anchor[members]), self.shift, 0)
        shared = self.basis[np.ix_(members, self.joint)]
        if joint and shared.any():
            moved = self.tape.times(-shared, joint) + moved
        if self.recorder.prior_only:
            self.recorder.values[owner] = self._combinations(self._choices(members)) + moved
        else:
            self._whiten(owner, self._choices(members), moved)
        self._report(members, self.recorder.values[owner])

    def _whiten(self, owner: str, choices: list[Choice], moved: Value) -> None:
        """Whitening starts from a normal law like the prior. Any other prior is added after."""
        tape, first = self.tape, self.tape.dimension
        rough = [each.prior.rough_normal or (0.0, _ROUGH_SD * each.scale) for each in choices]
        means, sds = np.array(rough).T
        mean = tape.fma(or_zero(means), 1, moved)
        if all(type(choice.prior) is Normal for choice in choices):
            self.recorder.normal_levels([owner], len(choices), [[sds]], mean)
        else:
            self.recorder.whiten.levels([owner], len(choices), [[sds]], mean, normal=False)
            gamma = self.recorder.values[owner] - moved
            self.recorder.add_priors(choices, gamma.places, gamma)
        self._note_unbounded(list(range(first, tape.dimension)))
