"""Putting parameters and their priors on a tape.

The sampler moves *coordinates*, which are free on the whole line, and each of which gives its
parameter's starting value at 0. A parameter with bounds is a smooth function of its coordinate, so
the logarithm of that function's derivative (the Jacobian) is added to the log density too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from twopart.errors import ModelError
from twopart.families import Drift
from twopart.priors import Beta, Exponential, HalfCauchy, HalfNormal, Normal
from twopart.tape.tape import Node, Tape, Value
from twopart.terms.choices import Choice

Sampler = Callable[[np.random.Generator, int], np.ndarray]
WHOLE_LINE = (-math.inf, math.inf)
_ROOT_AT_START = 2.0  # of softplus, where it is nearly straight


class Whiten(Protocol):
    def __call__(
        self,
        owners: Sequence[str],
        size: int,
        root: list[list[Value]],
        mean: Value = 0,
        normal: bool = True,
    ) -> list[Node]:
        """Define the owners' values as mean + root·v, and return v: standard normal, or flat."""


class Basis(NamedTuple):
    """Coefficients in slices, such as a field's in each year: link × the slice before + sd × e."""

    owner: str  # of the blocks that they end up in
    coordinates: list[Node]
    sds: list[Node]
    links: list[Value]
    # From the rows' weight in each of the owner's columns, to the information in a coefficient.
    information: Callable[[np.ndarray], np.ndarray]


class Waves(NamedTuple):
    """The longest waves of a field whose slices are independent."""

    owner: str
    sds: Node
    slices: int
    at_nodes: np.ndarray  # (node of one slice, wave)


class Whitening(NamedTuple):
    """The changes of variable that the posterior offers for many coefficients at once."""

    levels: Whiten
    series: Callable[[str, Node, Node], None]  # an owner, its links and its sds
    basis: Callable[[Basis], list[Node]]
    waves: Callable[[Waves], Node]


class NormalSet(NamedTuple):
    """Levels whose whole prior is that of independent standard normals."""

    owners: tuple[str, ...]
    standards: list[Node]
    end: int  # of its coordinates


class ProbabilityPrior(NamedTuple):
    """p^(a − 1) (1 − p)^(b − 1) for each of an owner's values. It is worked out like data."""

    owner: str
    size: int
    prior: Beta
    link: str


@dataclass
class Landmarks:
    """The coordinates along which the posterior may have another mode."""

    scales: list[int] = field(default_factory=list)  # sds and constant dispersions
    couplings: dict[int, str] = field(default_factory=dict)  # of either sign, with their source
    coefficients: dict[str, list[int]] = field(default_factory=dict)  # unbounded ones, by part


class Recorder:
    """With `prior_only`, each coordinate is a parameter itself, and `samplers` can draw it."""

    def __init__(
        self, tape: Tape, values: dict[str, Value], whiten: Whitening, prior_only: bool
    ) -> None:
        self.tape, self.whiten, self.prior_only = tape, whiten, prior_only
        self.values = values  # of each owner of a block, and of each coupling coefficient
        self.places: dict[str, int] = {}  # where each parameter is in the workspace
        self.latents: list[str] = []  # the owners whose values are reported as effects
        self.spreads: dict[str, Node] = {}  # the sd of each random block's values
        self.report_steps: list[Callable[[], None]] = []  # record what the density does not need
        self.probability_priors: list[ProbabilityPrior] = []
        self.normal_sets: list[NormalSet] = []
        self.landmarks = Landmarks()
        self.samplers: dict[int, Sampler] = {}  # by coordinate; the others are standard normal
        self.orderings: list[tuple[int, int]] = []  # places of a smaller and a larger parameter

    def scalar(self, choice: Choice, least: float = -math.inf, most: float = math.inf) -> Node:
        """A parameter within its bounds, with its prior."""
        if (least, most) == (0, math.inf):
            self.landmarks.scales.append(self.tape.dimension)
        value = self.bounded(choice, least, most)
        self.add_prior(choice, value)
        return value

    def scalar_above(self, choice: Choice, floor: Node, start_gap: float) -> Node:
        """The same, for one that has to exceed another. Their joint prior is cut to that."""
        if self.prior_only:
            value = self.bounded(choice)
            self.orderings.append((floor.at, value.at))
            return value
        free = self.tape.unknown()
        self.tape.add(1, free)
        value = (free + math.log(start_gap)).exp() + floor
        self.add_prior(choice, value)
        return value

    def bounded(self, choice: Choice, least: float = -math.inf, most: float = math.inf) -> Node:
        """A parameter within these bounds and its prior's. The prior itself is left to add."""
        prior = choice.prior
        low, high = max(choice.bounds[0], least), min(choice.bounds[1], most)
        if low >= high:
            raise ModelError(f"{prior} allows no value from {least:g} to {most:g}, as it must.")
        free = self.tape.unknown()
        if self.prior_only:
            cut = prior if choice.link else replace(prior, lower=low, upper=high)
            self.samplers[self.tape.dimension - 1] = partial(_draw, replace(choice, prior=cut))
            return free
        if (low, high) == WHOLE_LINE:
            return free.fma(choice.scale, choice.start)
        if math.isfinite(high - low):
            return self._between(free, low, high, choice.start)
        edge, side = (low, 1) if math.isfinite(low) else (high, -1)
        gap = side * (choice.start - edge)
        if gap > 0 and isinstance(prior, HalfNormal | HalfCauchy | Exponential):
            # These allow values near 0, whose logarithms have a long tail. A root has a short one.
            return self._square(free).fma(side * gap / _ROOT_AT_START**2, edge)
        self.tape.add(1, free)  # exp is its own derivative
        return (free + math.log(gap if gap > 0 else 0.5 * choice.scale)).exp().fma(side, edge)

    def _between(self, free: Node, low: float, high: float, start: float) -> Node:
        """By the logistic function p, whose derivative is p (1 − p)."""
        share = (start - low) / (high - low)
        log_odds = free + (math.log(share / (1 - share)) if 0 < share < 1 else 0)
        minus_log_rest = log_odds.softplus()
        self.tape.add(1, log_odds)
        self.tape.add(-2, minus_log_rest)
        return (log_odds - minus_log_rest).exp().fma(high - low, low)

    def _square(self, free: Node) -> Node:
        """softplus(x)², whose derivative is 2 · softplus(x) · exp(x − softplus(x))."""
        shifted = free + math.log(math.expm1(_ROOT_AT_START))
        root = shifted.softplus()
        for weight, term in ((1, shifted), (-1, root), (1, root.log())):
            self.tape.add(weight, term)
        return root * root

    def drift(self, drift: Drift | None) -> Value:
        """How far a default prior's centre has moved with another parameter."""
        if drift is None:
            return 0
        return self.values[drift.scalar].fma(drift.slope, -drift.slope * drift.pivot)

    def add_prior(self, choice: Choice, x: Node) -> None:
        if self.prior_only:
            return
        if choice.link is None:
            terms = choice.prior.terms(x)
        else:
            assert isinstance(choice.prior, Beta)
            terms = self._probability_terms(choice.prior, choice.link.name, x)
        for weight, a, b in terms:
            self.tape.add(weight, a, b)

    def _probability_terms(self, prior: Beta, link: str, x: Node) -> list[tuple[Value, ...]]:
        """A beta law on the probability that x gives, times the derivative of that by x."""
        if link == "logit":
            return [(prior.a, x, 1), (-prior.a - prior.b, x.softplus(), 1)]
        owner = f"probability {len(self.probability_priors)}"
        self.values[owner] = x
        self.probability_priors.append(ProbabilityPrior(owner, x.size, prior, link))
        if link == "probit":
            return [(-0.5, x, x)]
        log_rate = x if link == "cloglog" else x * -1
        return [(1, log_rate, 1), (-1, log_rate.exp(), 1)]

    def add_priors(self, choices: list[Choice], places: np.ndarray, whole: Node) -> None:
        """For the values at `places`. `whole` saves gathering them, if it holds just those.

        Values with normal priors, and those with the same prior, share their operations.
        """
        alike: dict[object, list[int]] = {}
        for k, choice in enumerate(choices):
            alike.setdefault(Normal if type(choice.prior) is Normal else choice.prior, []).append(k)
        for kind, members in alike.items():
            same = np.array_equal(places[members], whole.places)
            x = whole if same else self.tape.gather(places[members])
            if kind is Normal:
                means, sds = np.array([choices[k].prior.rough_normal for k in members]).T
                gap = x - or_zero(means)
                self.tape.add(-0.5 / sds**2, gap, gap)
            else:
                self.add_prior(choices[members[0]], x)

    def normal_latents(self, owners: Sequence[str], size: int, root: list[list[Value]]) -> None:
        """Latent values: at each of `size` levels, root × independent standard normals."""
        self.latents += owners
        self.normal_levels(owners, size, root)

    def normal_levels(
        self, owners: Sequence[str], size: int, root: list[list[Value]], mean: Value = 0
    ) -> None:
        standards = self.whiten.levels(owners, size, root, mean)
        self.normal_sets.append(NormalSet(tuple(owners), standards, self.tape.dimension))


def or_zero(values: np.ndarray) -> Value:
    """A plain 0 in place of zeros lets the tape leave an operation out."""
    return values if values.any() else 0


def _draw(choice: Choice, rng: np.random.Generator, count: int) -> np.ndarray:
    prior = choice.prior
    if type(prior) is Normal and prior.bounds == WHOLE_LINE:
        return rng.normal(prior.mean, prior.sd, count)
    values = np.clip(prior.rvs(count, rng), -1e150, 1e150)
    return choice.link.apply(values) if choice.link else values
