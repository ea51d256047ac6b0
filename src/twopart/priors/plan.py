"""Which prior each parameter gets: the one given for it, or a default scaled from the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from twopart.design.matrices import INTERCEPT, GroupEffect, Grouping, Indexed, Matrices
from twopart.design.moments import ColumnMoments, column_moments, refuse_repeats
from twopart.design.names import (
    coefficient_name,
    cor_name,
    effect_name,
    has_constant_dispersion,
    sd_name,
)
from twopart.errors import ModelError, choices
from twopart.families import Family, Link
from twopart.priors.laws import (
    LKJ,
    Beta,
    HalfNormal,
    LogNormal,
    Normal,
    Prior,
    Regression,
    ScalarPrior,
)
from twopart.priors.scales import part_scales

COEFFICIENT_SD = 2.5  # in the part's units, like the others
COUPLING_SD = 1.5
GROUP_SD = 2.0
WIDE_TERM = 100  # a category with more columns is sampled level by level, like a group effect


@dataclass(frozen=True)
class Choice:
    prior: ScalarPrior
    given: bool
    start: float = 0.0
    scale: float = 1.0
    link: Link | None = None  # if the prior is on the probability that the value gives

    @property
    def bounds(self) -> tuple[float, float]:
        least, most = self.prior.bounds
        return (self.link.apply(least), self.link.apply(most)) if self.link else (least, most)


@dataclass(frozen=True)
class PartPlan:
    """A default prior is on `basis` × coefficients, and a given prior on the coefficient itself.

    The basis centres each column and takes from a continuous one what earlier columns explain, so
    that moving or rescaling a predictor changes nothing.
    """

    coefficients: list[Choice]
    basis: np.ndarray
    anchor: np.ndarray
    separate: list[int]  # the terms that are sampled level by level
    couplings: dict[str, tuple[Choice, float]]  # with the mean of each one's column


@dataclass(frozen=True)
class SetPlan:
    """The priors of a set of correlated group effects."""

    spreads: list[tuple[Choice, bool]]  # with whether the prior is on the variance
    correlation: Prior
    centring: np.ndarray  # from the effects that the priors describe to those reported


def _squeezed(name: str) -> str:
    return "".join(name.split())


def _basis(
    moments: ColumnMoments, left_out: np.ndarray, joint: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The basis, and the sd of what each of its coefficients multiplies."""
    covariance, means, anchor = moments.covariance, moments.means, moments.anchor
    basis, spread = np.eye(len(means)), np.ones(len(means))
    spread[left_out] = np.sqrt(np.diag(covariance)[left_out] * left_out.sum())
    continuous = np.flatnonzero(~moments.indicator & ~left_out)
    if len(continuous):
        flags = np.setdiff1d(np.flatnonzero(moments.indicator), np.flatnonzero(anchor)[:1])
        shared = covariance[np.ix_(flags, continuous)]
        slopes = np.linalg.solve(covariance[np.ix_(flags, flags)], shared)
        root = np.linalg.cholesky(covariance[np.ix_(continuous, continuous)] - shared.T @ slopes)
        spread[continuous] = np.diag(root)
        basis[np.ix_(continuous, continuous)] = (root / np.diag(root)).T
        basis[np.ix_(flags, continuous)] = slopes
        basis[np.ix_(anchor, continuous)] += means[continuous] - means[flags] @ slopes
    centred = moments.indicator & ~anchor & joint
    basis[anchor] += means[centred] @ basis[centred]
    return basis, spread


class PriorPlan:
    def __init__(
        self,
        given: Mapping[str, Prior],
        family: Family,
        matrices: Matrices,
        y: np.ndarray | None,
        weights: np.ndarray,
    ) -> None:
        self._given = {_squeezed(key): prior for key, prior in given.items()}
        self._keys: list[str] = []
        self._moments: dict[tuple[int, ...], ColumnMoments] = {}
        self._matrices, self._weights, self._links = matrices, weights, family.links
        self.scales = part_scales(family, matrices, y, weights)
        self.texts: dict[str, str] = {}
        self.given: dict[str, Choice] = {}  # by parameter
        self.dispersion: Choice | None = None
        self.parts: dict[str, PartPlan] = {}
        for part in family.parts:
            if part == "dispersion" and has_constant_dispersion(matrices):
                centre, name = self.scales[part].centre, str(family.body.dispersion_name)
                default = LogNormal(centre, 1.5)
                self.dispersion = self._choose([name, part], default, math.exp(centre))
            else:
                self.parts[part] = self._part(part)
        self.sets = {
            (grouping.name, position): self._set(grouping, effects)
            for grouping in matrices.groupings
            for position, effects in enumerate(grouping.sets)
        }
        known = set(map(_squeezed, self._keys))
        for key in given:
            if _squeezed(key) not in known:
                listed = choices(key, dict.fromkeys(self._keys), 30)
                raise ModelError(f"The model has no parameter {key!r} to put a prior on. {listed}")

    def _find(self, keys: list[str]) -> tuple[str, Prior] | tuple[None, None]:
        self._keys += keys
        found = (key for key in keys if self._given and _squeezed(key) in self._given)
        key = next(found, None)
        return (None, None) if key is None else (key, self._given[_squeezed(key)])

    def _choose(
        self, keys: list[str], default: ScalarPrior, start: float, scale: float = 1, note: str = ""
    ) -> Choice:
        """`keys` start with the parameter's name, and end with its class."""
        key, prior = self._find(keys)
        if prior is None:
            self.texts[keys[0]] = f"{default}, default{note}"
            return Choice(default, False, start, scale)
        if not isinstance(prior, ScalarPrior):
            raise ModelError(f"{prior} is a prior for correlations, and does not suit {key!r}.")
        on_variance = str(key).startswith("var")
        self.texts[keys[0]] = f"{prior}{' on the variance' * on_variance}"
        choice = Choice(prior, True, start, scale)
        self.given[keys[1] if on_variance else keys[0]] = choice
        return choice

    def _link_for(self, prior: Prior, part: str) -> Link | None:
        """A Beta prior on a coefficient of a probability is on that probability."""
        link = self._links[part]
        return link if isinstance(prior, Beta) and link.complement else None

    def _is_unbounded(self, prior: Prior, part: str) -> bool:
        whole = (0, 1) if self._link_for(prior, part) else (-math.inf, math.inf)
        return isinstance(prior, ScalarPrior) and prior.bounds == whole

    def _mean(self, values: np.ndarray | None) -> float:
        return 1.0 if values is None else float(np.average(values, weights=self._weights))

    def _part(self, part: str) -> PartPlan:
        matrix, scale = self._matrices.parts[part], self.scales[part]
        self._keys.append(part)
        if (columns := tuple(map(id, matrix.terms))) not in self._moments:
            self._moments[columns] = column_moments(matrix, self._weights)
            refuse_repeats(part, matrix, self._moments[columns])
        moments = self._moments[columns]
        shift, couplings = 0.0 if matrix.offset is None else self._mean(matrix.offset), {}
        feeds = any(
            coupling.source == part and coupling.name
            for other in self._matrices.parts.values()
            for coupling in other.couplings
        )
        owner = np.repeat(np.arange(len(matrix.terms)), [len(t.names) for t in matrix.terms])
        names = [coefficient_name(part, column) for column in matrix.names[: len(owner)]]
        priors = [self._find([name, part])[1] for name in names]
        uncut = np.array([p is None or self._is_unbounded(p, part) for p in priors], dtype=bool)
        separate = [
            k
            for k, term in enumerate(matrix.terms)
            if isinstance(term, Indexed)
            and (len(term.names) > WIDE_TERM or (feeds and moments.anchor[owner == k].all()))
            and uncut[owner == k].all()
        ]
        joint = ~np.isin(owner, separate)
        basis, spread = _basis(moments, ~joint & ~moments.indicator, joint)
        shift += sum(self.scales[c.source].typical for c in matrix.couplings if not c.name)
        adjusted = (np.count_nonzero(basis, axis=1) > 1) | (moments.anchor & bool(matrix.couplings))
        coefficients = []
        for name, anchor, unit, note in zip(
            names, moments.anchor.tolist(), (scale.unit / spread).tolist(), adjusted, strict=True
        ):
            default = Normal((scale.centre - shift) if anchor else 0, COEFFICIENT_SD * unit)
            start = (scale.typical - shift) if anchor else 0.0
            text = ", with the other columns centred" if note else ""
            choice = self._choose([name, part], default, start, unit, text)
            if link := self._link_for(choice.prior, part):
                choice = self.given[name] = replace(choice, link=link)
                self.texts[name] += " on the probability"
            coefficients.append(choice)
        for coupling in matrix.couplings:
            if coupling.name:
                source = self.scales[coupling.source]
                size = 1.0 if coupling.values is None else self._mean(coupling.values**2) ** 0.5
                unit = scale.unit / source.unit / (size or 1.0)
                keys = [coefficient_name(part, coupling.name), part]
                choice = self._choose(keys, Normal(0, COUPLING_SD * unit), 0.0, unit)
                couplings[coupling.name] = choice, source.typical * self._mean(coupling.values)
        return PartPlan(coefficients, basis, moments.anchor, separate, couplings)

    def _set(self, grouping: Grouping, effects: tuple[GroupEffect, ...]) -> SetPlan:
        pairs = [cor_name(a, b, grouping.name) for a, b in combinations(effects, 2)]
        key, given = self._find([*pairs, "cor"] if pairs else [])
        correlation = given or LKJ(2)
        if len(effects) > 2 and not isinstance(correlation, LKJ):
            raise ModelError(f"{key!r} covers {len(effects)} effects, so its prior must be LKJ.")
        keys = [
            [sd_name(effect, grouping.name), f"var({effect_name(effect, grouping.name)})", "sd"]
            for effect in effects
        ]
        found = [self._find(each)[0] for each in keys]
        centring = np.eye(len(effects))
        if isinstance(correlation, Regression):
            if exact := [each for each in found if each not in (None, "sd")]:
                raise ModelError(f"The Regression prior already sets {exact[0]!r}. Remove one.")
            self.texts |= dict.fromkeys([*(each[0] for each in keys), *pairs], str(correlation))
            variances = correlation.first_variance, correlation.residual_variance
            return SetPlan(
                [(Choice(p, True, 0.25), True) for p in variances], correlation, centring
            )
        intercepts = {e.part: k for k, e in enumerate(effects) if e.column == INTERCEPT}
        sizes = []
        for k, effect in enumerate(effects):
            values, middle = effect.values, 0.0
            if values is not None and effect.part in intercepts and not given and not any(found):
                middle = self._mean(values)
                centring[intercepts[effect.part], k] = -middle
            sizes.append(1.0 if values is None else self._mean((values - middle) ** 2) ** 0.5)
        note = ", with slopes' columns centred" * bool(np.count_nonzero(centring) > len(effects))
        spreads = []
        for effect, own, used, size in zip(effects, keys, found, sizes, strict=True):
            unit, on_variance = self.scales[effect.part].unit / (size or 1.0), used == own[1]
            start = (0.5 * unit) ** (1 + on_variance)
            choice = self._choose(own, HalfNormal(GROUP_SD * unit), start, note=note)
            spreads.append((choice, on_variance))
        self.texts |= dict.fromkeys(pairs, str(given or f"{correlation}, default{note}"))
        return SetPlan(spreads, correlation, centring)
