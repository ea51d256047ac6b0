"""Default priors for what only zeros reach: a category, a cell of a factorial, the end of a curve.

A prior on coefficients leaves the predictor there to a sum of several wide ones, and which ones
depends on the coding. So there, and only there, the prior is put on the predictor itself.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from twopart.columns.matrices import INTERCEPT, Dense, Indexed, PartMatrix, cross
from twopart.columns.moments import ColumnMoments, is_anchor
from twopart.errors import TwopartError
from twopart.families.blind import Blind
from twopart.formulas.expressions import expression

_UNSEEN = 1e-10  # a direction's mean square over the other rows, in units of its prior's variance
_MOST_PINS = 40


@dataclass(frozen=True)
class Defaults:
    """basis · β is Normal(centres, sds), entry by entry. The sampler starts it at `starts`."""

    basis: np.ndarray
    centres: np.ndarray
    sds: np.ndarray
    starts: np.ndarray


def _variables(term: Dense | Indexed) -> tuple[str, ...]:
    """Of a single column such as x or I(x**2)."""
    name = term.names[0]
    with suppress(TwopartError):
        return tuple(expression(name).roles()) if name.endswith(")") else (name,)
    return (name,)


def _curves(matrix: PartMatrix) -> list[bool]:
    """Which terms bend: a basis, or one of several columns of one variable."""
    plain = [isinstance(term, Dense) and len(term.names) == 1 for term in matrix.terms]
    used = [
        _variables(term) if one else None for term, one in zip(matrix.terms, plain, strict=True)
    ]
    counts = Counter(used)
    return [
        counts[own] > 1 if own else isinstance(term, Dense)
        for term, own in zip(matrix.terms, used, strict=True)
    ]


def may_be_sparse(matrix: PartMatrix, moments: ColumnMoments) -> bool:
    """A straight line through a number is informed by every row."""
    flags = [name for name, flag in zip(matrix.names, moments.indicator, strict=True) if flag]
    levels = any(isinstance(term, Indexed) for term in matrix.terms) or set(flags) - {INTERCEPT}
    return bool(levels) or any(_curves(matrix))


class _Standard:
    """The joint coefficients as θ, which is standard normal under the usual defaults."""

    def __init__(self, matrix: PartMatrix, defaults: Defaults, seen: ColumnMoments) -> None:
        self.matrix, inverse = matrix, np.linalg.inv(defaults.basis)
        self.to_beta, self.origin = inverse * defaults.sds, inverse @ defaults.centres
        means = seen.means @ self.to_beta
        # The mean square of the predictor over the rows that are not zeros.
        self.information = self.to_beta.T @ seen.covariance @ self.to_beta + np.outer(means, means)
        self.precision, self.pull = np.eye(len(means)), np.zeros(len(means))

    def rows(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their predictors are first · θ + second."""
        own = PartMatrix(tuple(term.take(chosen) for term in self.matrix.terms))
        return own.times(self.to_beta), own.times(self.origin)

    def pin(self, functionals: np.ndarray, targets: np.ndarray, sd: float) -> None:
        self.precision += functionals.T @ functionals / sd**2
        self.pull += functionals.T @ targets / sd**2

    def pin_cells(self, blind: Blind, weights: np.ndarray) -> bool:
        """Where a direction moves zeros alone, the usual prior gives way to one on their mean."""
        sizes, axes = np.linalg.eigh(self.information)
        if not (unseen := axes[:, sizes < _UNSEEN]).size:
            return False
        probe = self.to_beta @ unseen @ np.random.default_rng(0).standard_normal(unseen.shape[1])
        moved = np.abs(self.matrix.times(probe))
        chosen = np.flatnonzero(blind.rows & (moved > 1e-7 * moved.max()))
        if not len(chosen):
            return False
        (columns, fixed), roots = self.rows(chosen), np.sqrt(weights[chosen])[:, None]
        # Each row counts by its leverage, so that each cell counts once whatever its size.
        leverage = (np.linalg.qr(columns @ unseen * roots)[0] ** 2).sum(axis=1, keepdims=True)
        averaging = np.linalg.qr(columns @ unseen * leverage**0.5)[0].T * leverage.T**0.5
        self.precision -= unseen @ unseen.T
        self.pin(averaging @ columns, averaging @ (blind.centre - fixed), blind.sd)
        return True

    def pin_curves(self, blind: Blind, weights: np.ndarray, shown: np.ndarray) -> bool:
        """A zero where the other rows say less of a curve than one value would gets one, unless
        they do show that the curve is low there, or far from the centre."""
        terms, seen = self.matrix.terms, weights * ~blind.rows
        bends = [
            bent or isinstance(t, Indexed) or is_anchor(t)
            for t, bent in zip(terms, _curves(self.matrix), strict=True)
        ]
        bending = np.repeat(bends, [len(term.names) for term in terms])
        left = Dense(("",), (shown - self.matrix.times(self.origin))[:, None])
        pull = self.to_beta.T @ np.concatenate([cross(term, left, seen)[:, 0] for term in terms])
        columns, fixed = self.rows(np.flatnonzero(blind.rows))
        for pins in range(_MOST_PINS):
            covariance = np.linalg.inv(self.information * seen.sum() / blind.sd**2 + self.precision)
            guesses = fixed + columns @ (covariance @ (pull / blind.sd**2 + self.pull))
            sds = np.sqrt(np.einsum("ij,ij->i", columns * bending @ covariance, columns * bending))
            sds *= np.abs(guesses - blind.centre) < 3 * sds
            if sds[worst := sds.argmax()] <= blind.sd:
                return pins > 0
            self.pin(columns[[worst]], blind.centre - fixed[[worst]], blind.sd)
        return True


def _pinned(defaults: Defaults, standard: _Standard) -> Defaults:
    """The new normal law, again as independent combinations."""
    root = np.linalg.cholesky(standard.precision).T
    mixing = root / np.diag(root)[:, None]
    mixing[np.abs(mixing) < 1e-9] = 0.0
    mixing *= np.outer(defaults.sds, 1 / defaults.sds)
    means = defaults.centres + defaults.sds * np.linalg.solve(standard.precision, standard.pull)
    starts = means + defaults.starts - defaults.centres
    return Defaults(
        mixing @ defaults.basis, mixing @ means, defaults.sds / np.diag(root), mixing @ starts
    )


def near_the_data(
    defaults: Defaults,
    matrix: PartMatrix,
    joint: np.ndarray,
    seen: ColumnMoments,
    blind: Blind,
    weights: np.ndarray,
) -> Defaults:
    """For the `joint` coefficients, which are those of `matrix`. `seen` are its moments over the
    rows that are not blind."""
    both = np.ix_(joint, joint)
    own = Defaults(
        defaults.basis[both], defaults.centres[joint], defaults.sds[joint], defaults.starts[joint]
    )
    standard = _Standard(matrix, own, seen)
    changed = standard.pin_cells(blind, weights)
    if blind.shown is not None and any(_curves(matrix)):
        changed |= standard.pin_curves(blind, weights, blind.shown)
    if not changed:
        return defaults
    own, whole = (
        _pinned(own, standard),
        Defaults(*(each.copy() for each in vars(defaults).values())),
    )
    whole.basis[both] = own.basis
    whole.centres[joint], whole.sds[joint], whole.starts[joint] = own.centres, own.sds, own.starts
    return whole


def level_by_level(
    defaults: Defaults, term: Indexed, members: np.ndarray, anchor: np.ndarray, blind: Blind
) -> Defaults:
    """For a wide category with levels that have only zeros: each level gets a prior of its own."""
    only_zeros = np.bincount(term.index + 1, ~blind.rows, len(term.names) + 1) == 0
    only_zeros[0] &= bool((term.index < 0).any())
    intercept = np.flatnonzero(anchor)
    if (
        not only_zeros.any()
        or term.values is not None
        or not (is_anchor(term) or len(intercept) == 1)
    ):
        return defaults
    basis, centres, sds, starts = (each.copy() for each in vars(defaults).values())
    places = members[only_zeros[1:]]
    if not is_anchor(term):  # the intercept is the reference level
        basis[members] += basis[intercept]
        centres[members], starts[members] = centres[intercept], starts[intercept]
        places = np.append(places, intercept[: int(only_zeros[0])])
    centres[places], sds[places], starts[places] = blind.centre, blind.sd, blind.centre
    return replace(defaults, basis=basis, centres=centres, sds=sds, starts=starts)
