"""Putting parameters and their priors on a tape."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from twopart.design.matrices import GroupEffect, Indexed, PartMatrix
from twopart.design.names import coefficient_name, cor_name, effect_name, sd_name
from twopart.errors import ModelError
from twopart.families import Factor
from twopart.families.chances import GATE_KERNELS
from twopart.posterior.blocks import Block, Rows
from twopart.posterior.tape import Node, Tape, Value
from twopart.posterior.whitening import Whitening
from twopart.priors import (
    LKJ,
    Beta,
    Exponential,
    HalfCauchy,
    HalfNormal,
    Normal,
    Regression,
    ScalarPrior,
)
from twopart.priors.plan import Choice, PartPlan, SetPlan

Sampler = Callable[[np.random.Generator, int], np.ndarray]
_WHOLE_LINE = (-math.inf, math.inf)


class Parameters:
    """With `prior_only`, each coordinate is a parameter itself, and `samplers` can draw it."""

    def __init__(self, whitening: Whitening, prior_only: bool) -> None:
        self.whitening, self.tape, self.prior_only = whitening, whitening.tape, prior_only
        self.samplers: dict[int, Sampler] = {}  # by coordinate; the others are standard normal
        self.places: dict[str, int] = {}  # of reported parameters
        self.afterwards: list[Callable[[], None]] = []  # what only the report needs
        self.prior_rows: list[Rows] = []
        self.scales: list[int] = []  # the coordinates of sds and of a constant dispersion
        self.reversible: dict[str, int] = {}  # the coordinates of couplings with a free sign
        self.coordinates: dict[str, list[int]] = {}  # of each part's unbounded coefficients

    def scalar(self, choice: Choice, least: float = -math.inf, most: float = math.inf) -> Node:
        """A parameter within its bounds, with its prior. Coordinate 0 gives its start."""
        if least == 0:
            self.scales.append(self.tape.dimension)
        value = self._bounded(choice, least, most)
        self.add_prior(choice, value)
        return value

    def _bounded(self, choice: Choice, least: float, most: float) -> Node:
        tape, prior = self.tape, choice.prior
        low, high = max(choice.bounds[0], least), min(choice.bounds[1], most)
        if low >= high:
            raise ModelError(f"{prior} allows no value from {least:g} to {most:g}, as it must.")
        free = tape.unknown()
        if self.prior_only:
            cut = prior if choice.link else replace(prior, lower=low, upper=high)
            self.samplers[tape.dimension - 1] = partial(_draw, replace(choice, prior=cut))
            return free
        if (low, high) == _WHOLE_LINE:
            return free.fma(choice.scale, choice.start)
        if math.isfinite(high - low):
            share = (choice.start - low) / (high - low)
            odds = free + (math.log(share / (1 - share)) if 0 < share < 1 else 0)
            log_rest = odds.softplus()
            tape.add(1, odds)
            tape.add(-2, log_rest)
            return (odds - log_rest).exp().fma(high - low, low)
        edge, sign = (low, 1) if math.isfinite(low) else (high, -1)
        gap = sign * (choice.start - edge)
        if isinstance(prior, HalfNormal | HalfCauchy | Exponential) and gap > 0:
            # These allow values near 0, whose logarithms have a long tail. A root has a short one.
            shifted = free + math.log(math.expm1(2))
            root = shifted.softplus()
            for weight, term in ((1, shifted), (-1, root), (1, root.log())):
                tape.add(weight, term)
            return (root * root).fma(sign * gap / 4, edge)
        tape.add(1, free)
        return (free + math.log(gap if gap > 0 else 0.5 * choice.scale)).exp().fma(sign, edge)

    def add_prior(self, choice: Choice, x: Node) -> None:
        prior = choice.prior
        if self.prior_only:
            return
        if choice.link is None:
            terms = prior.terms(x)
        else:
            assert isinstance(prior, Beta)
            terms = self._probability_terms(prior, choice.link.name, x)
        for weight, a, b in terms:
            self.tape.add(weight, a, b)

    def _probability_terms(self, prior: Beta, link: str, x: Node) -> list[tuple[Value, ...]]:
        if link == "logit":
            return [(prior.a, x, 1), (-prior.a - prior.b, x.softplus(), 1)]
        # p^(a − 1) (1 − p)^(b − 1) is a Bernoulli likelihood; the link's own density remains.
        index = np.tile(np.arange(x.size, dtype=np.int32), 2)
        happened = np.repeat([[1.0, 0.0], [0.0, 0.0]], x.size, axis=1)
        factor = Factor(GATE_KERNELS[link].bernoulli, ("prior", None, None), index, happened)
        self.whitening.values[x] = x
        slots = [Block(Indexed(("",) * x.size, index), x)], [], []  # type: ignore[var-annotated]
        weights = np.repeat([prior.a - 1.0, prior.b - 1.0], x.size)
        self.prior_rows.append(Rows(factor, weights, happened, slots))
        return [(-0.5, x, x)] if link == "probit" else [(1, x, 1), (-1, x.exp(), 1)]

    def _add_priors(self, choices: list[Choice], places: np.ndarray, whole: Node) -> None:
        """Coefficients with normal priors, and those with the same prior, share operations."""
        alike: dict[object, list[int]] = {}
        for k, choice in enumerate(choices):
            alike.setdefault(Normal if type(choice.prior) is Normal else choice.prior, []).append(k)
        for kind, members in alike.items():
            same = np.array_equal(places[members], whole.places)
            x = whole if same else self.tape.gather(places[members])
            if kind is Normal:
                means, sds = np.array([choices[k].prior.rough_normal for k in members]).T
                gap = x - (means if means.any() else 0)
                self.tape.add(-0.5 / sds**2, gap, gap)
            else:
                self.add_prior(choices[members[0]], x)

    def couplings(self, part: str, plan: PartPlan) -> None:
        for column, (choice, _) in plan.couplings.items():
            name = coefficient_name(part, column)
            if choice.bounds[0] < 0 < choice.bounds[1]:
                self.reversible[name] = self.tape.dimension
            self.whitening.values[name] = value = self.scalar(choice)
            self.places[name] = value.at

    def coefficients(
        self, part: str, matrix: PartMatrix, plan: PartPlan
    ) -> list[tuple[int, Callable[[], None]]]:
        """Define the jointly sampled ones. Returns each other term's size and what defines it."""
        tape, values = self.tape, self.whitening.values
        owner = np.repeat(np.arange(len(matrix.terms)), [len(t.names) for t in matrix.terms])
        names = [coefficient_name(part, column) for column in matrix.names]
        slopes = [values[coefficient_name(part, column)] for column in plan.couplings]
        carried = tape.dot(slopes, [-mean for _, mean in plan.couplings.values()])
        given = np.array([choice.given for choice in plan.coefficients], dtype=bool)
        cut = np.array([c.bounds != _WHOLE_LINE for c in plan.coefficients], dtype=bool)
        joint = np.flatnonzero(~np.isin(owner, plan.separate))
        # These are coordinates of their own, not combinations that the basis undoes.
        direct = cut | (given & (self.prior_only | np.isin(owner, plan.separate)))
        basis = np.where(direct[:, None], np.eye(len(owner)), plan.basis)
        anchor = (plan.anchor & ~direct).astype(float)
        reported = None
        if len(joint):
            choices = [plan.coefficients[k] for k in joint]
            first, combined = tape.dimension, self._combinations(choices)
            self.coordinates[part] = (first + np.flatnonzero(~cut[joint])).tolist()
            reported = tape.fma(anchor[joint] if anchor[joint].any() else 0, carried, combined)
            if np.count_nonzero(square := basis[np.ix_(joint, joint)]) > len(joint):
                reported = tape.times(np.linalg.inv(square), reported)
            if not self.prior_only:
                places = np.where(given[joint], reported.places, combined.places)
                self._add_priors(choices, places, reported if given[joint].all() else combined)
            self.places |= {names[k]: reported.at + j for j, k in enumerate(joint)}
            for term in set(owner[joint].tolist()):
                own = reported.places[owner[joint] == term]
                values[part, term] = reported if len(own) == len(joint) else tape.gather(own)

        def define(term: int) -> None:
            own = np.flatnonzero(owner == term)
            moved = tape.fma(anchor[own] if anchor[own].any() else 0, carried, 0)
            if reported and (shared := basis[np.ix_(own, joint)]).any():
                moved = tape.times(-shared, reported) + moved
            self._separate((part, term), [plan.coefficients[k] for k in own], moved)
            self.places |= {names[k]: values[part, term].at + j for j, k in enumerate(own)}

        return [(len(matrix.terms[k].names), partial(define, k)) for k in plan.separate]

    def _combinations(self, choices: list[Choice]) -> Node:
        if self.prior_only or any(choice.bounds != _WHOLE_LINE for choice in choices):
            return self.tape.gather([self._bounded(choice, *_WHOLE_LINE).at for choice in choices])
        scales, starts = np.array([(choice.scale, choice.start) for choice in choices]).T
        return self.tape.unknown(len(choices)).fma(scales, starts)

    def _separate(self, owner: tuple[str, int], choices: list[Choice], moved: Value) -> None:
        values, first = self.whitening.values, self.tape.dimension
        if self.prior_only:
            values[owner] = self._combinations(choices) + moved
            return
        rough = [choice.prior.rough_normal or (0.0, 1.7 * choice.scale) for choice in choices]
        means, sds = np.array(rough).T
        mean = self.tape.fma(means if means.any() else 0, 1, moved)
        (v,) = self.whitening.whiten([owner], len(choices), [[sds]], mean)
        self.coordinates.setdefault(owner[0], []).extend(range(first, self.tape.dimension))
        if all(type(choice.prior) is Normal for choice in choices):
            self.tape.add(-0.5, v, v)
        else:
            own = values[owner] - moved
            self._add_priors(choices, own.places, own)

    def covariance_root(
        self, grouping: str, effects: tuple[GroupEffect, ...], plan: SetPlan
    ) -> list[list[Value]]:
        tape, count = self.tape, len(effects)
        sds = [self.scalar(choice, least=0.0) for choice, _ in plan.spreads]
        sds = [
            x.sqrt() if squared else x for x, (_, squared) in zip(sds, plan.spreads, strict=True)
        ]
        root: list[list[Value]] = [[0] * count for _ in effects]
        if isinstance(plan.correlation, Regression):
            slope = self.scalar(Choice(plan.correlation.slope, True))
            root = [[sds[0], 0], [slope * sds[0], sds[1]]]
        else:
            for i, rest in enumerate(sds):
                for j in range(i):
                    partial_correlation = self._correlation(plan.correlation, count - 2 - j)
                    root[i][j] = rest * partial_correlation
                    rest = rest * partial_correlation.fma(partial_correlation * -1, 1).sqrt()
                root[i][i] = rest
        columns = list(zip(*root, strict=True))
        root = [[tape.dot(row, column) for column in columns] for row in plan.centring.tolist()]
        self.afterwards.append(partial(self._report_covariance, tape, grouping, effects, root))
        return root

    def _correlation(self, prior: object, remaining: int) -> Node:
        """Under LKJ, the partial correlations are independent and beta on (−1, 1)."""
        if isinstance(prior, LKJ):
            shape = prior.eta + remaining / 2
            return self.scalar(Choice(Beta(shape, shape), True, 0.5)).fma(2, -1)
        assert isinstance(prior, ScalarPrior)
        return self.scalar(Choice(prior, True), -1.0, 1.0)

    def _report_covariance(
        self, tape: Tape, grouping: str, effects: tuple[GroupEffect, ...], root: list[list[Value]]
    ) -> None:
        sds = [tape.dot(row, row).sqrt() for row in root]
        for effect, sd in zip(effects, sds, strict=True):
            self.places[sd_name(effect, grouping)] = sd.at
            self.whitening.spreads[effect_name(effect, grouping)] = sd
        for i, j in combinations(range(len(effects)), 2):
            inverse = (sds[i] * sds[j]).rsqrt()
            correlation = tape.dot(root[i], root[j]) * inverse * inverse
            self.places[cor_name(effects[i], effects[j], grouping)] = correlation.at


def _draw(choice: Choice, rng: np.random.Generator, count: int) -> np.ndarray:
    prior = choice.prior
    if type(prior) is Normal and prior.bounds == _WHOLE_LINE:
        return rng.normal(prior.mean, prior.sd, count)
    values = np.clip(prior.rvs(count, rng), -1e150, 1e150)
    return choice.link.apply(values) if choice.link else values
