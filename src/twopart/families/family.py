"""A family: a gate, a body and the links of their parts, and all that follows from those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from twopart.families.body import Body, Seen
from twopart.families.chances import GATE_KERNELS
from twopart.families.gates import Gate, default_unit
from twopart.families.laws import Distribution
from twopart.families.likelihood import Likelihood
from twopart.families.links import LINKS, POISSON, Link, Setting, log_events
from twopart.families.observations import Observations
from twopart.families.parts import ROLES, TRIALS, Part, Role, Scale
from twopart.families.pieces import Piece

_IN_UNITS = ("mean", "quantile", "mean_positive", "median_positive")


class Dependence(NamedTuple):
    """What a quantity needs."""

    inputs: tuple[str, ...]  # parts, and perhaps the trials
    follows_level: bool  # whether it is proportional to exp(the level's predictor)


def parts_of(gate: type[Gate], body: type[Body]) -> dict[str, Part]:
    ordered = sorted((*gate.parts, *body.parts), key=lambda part: ROLES.index(part.role))
    return {part.name: part for part in ordered}


@dataclass(frozen=True)
class Family:
    name: str
    gate: type[Gate]
    body: type[Body]
    links: dict[str, Link]

    def __hash__(self) -> int:
        return hash((self.name, *self.links.values()))

    @cached_property
    def parts(self) -> dict[str, Part]:
        return parts_of(self.gate, self.body)

    def named(self, *roles: Role) -> list[str]:
        """The parts that have one of these roles."""
        return [name for name, part in self.parts.items() if part.role in roles]

    @property
    def formula_parts(self) -> list[str]:
        return self.named("level", "gate", "dispersion")

    @property
    def inputs(self) -> tuple[str, ...]:
        """All that its law depends on."""
        return (*self.parts, TRIALS) if self.body.has_trials else tuple(self.parts)

    @property
    def dispersion_name(self) -> str | None:
        return self.parts["dispersion"].constant_name if "dispersion" in self.parts else None

    @property
    def gives_zeros(self) -> bool:
        return self.gate.gives_zeros or self.body.gives_zeros

    @property
    def _body_gives_zeros(self) -> bool:
        return self.gate.keeps_zeros_of(self.body)

    @property
    def level_is_per_event(self) -> bool:
        """Under the Poisson link, a continuous outcome is a number of events times the level."""
        return self.links.get("zero") == POISSON and not self.body.discrete

    def with_link(self, part: str, link: Link) -> "Family":
        return replace(self, links=self.links | {part: link})

    def meaning(self, part: str) -> str:
        """What a part is, for labels. A gate is always the chance of a spike."""
        own = self.parts[part]
        if own.role == "gate" and self._body_gives_zeros:
            return "chance of a structural zero"
        if own.role != "level" or not self.gate.gives_zeros:
            return own.meaning
        if self.level_is_per_event:
            where = "for one event"
        elif self.body.gives_zeros:
            where = "before truncation" if self.gate.truncates else "of the count law"
        else:
            where = "between 0 and 1" if self.body.upper == 1 else "where positive"
        return f"{own.meaning} {where}"

    def dependence(self, quantity: str) -> Dependence:
        """Of a part, of a method of `Distribution` that takes no argument, or of "quantile"."""
        gate, body = self.gate, self.body
        of_gate = {part.name for part in gate.parts} | ({"level"} if gate.reads_level else set())
        of_body = {*body.part_names(), TRIALS}
        needed = of_gate | of_body
        if quantity in self.parts:
            needed = {quantity}
        elif quantity == "p_zero" and not self._body_gives_zeros:
            needed = of_gate
        elif quantity.endswith("_positive") and not (gate.gives_ones or self.level_is_per_event):
            needed = of_body
        elif quantity == "proportion" and not gate.truncates:
            needed -= {TRIALS}
        proportional = (
            quantity == "level"
            or (quantity == "mean" and self._body_gives_zeros)
            or (quantity in _IN_UNITS and body.scales_with_level)
        )
        proportional &= quantity == "level" or not gate.reads_level
        inputs = tuple(name for name in self.inputs if name in needed)
        return Dependence(inputs, proportional and self.links["level"].name == "log")

    def scales(self, observed: Observations | None, offset: np.ndarray | None) -> dict[str, Scale]:
        """Without an outcome, as when data are simulated, each predictor is taken to be near 0."""
        scales = {name: self._plain_scale(part) for name, part in self.parts.items()}
        if observed is None:
            return scales
        seen = self._seen(observed, np.zeros(len(observed)) if offset is None else offset)
        scales |= self.body.scales(self.links["level"], seen)
        scales |= self.gate.scales(self.links, seen, scales)
        if self.level_is_per_event:
            level = scales["level"]
            centre = level.centre - float(log_events(scales["zero"].typical))
            scales["level"] = replace(level, centre=centre, typical=centre)
        return {name: scales[name] for name in self.parts}

    def _seen(self, observed: Observations, offset: np.ndarray) -> Seen:
        """A censored row becomes two, which have the mean and spread of its interval.

        One that a gate may have made a zero counts as a zero, so the body's priors are not scaled
        from values that it may never have given.
        """
        twice = np.flatnonzero(observed.censored)
        if not len(twice):
            return Seen(observed.y, observed.weights, offset, observed.trials)
        rows = np.append(np.arange(len(observed)), twice)
        own = observed.take(rows)
        side = np.where(np.arange(len(rows)) < len(observed), -1, 1)
        y = own.y + side * (own.y - own.lower) / np.sqrt(3)
        if self.gate.gives_zeros:
            y[own.lower == 0] = 0.0
        return Seen(y, np.where(own.censored, 0.5, 1) * own.weights, offset[rows], own.trials)

    def _plain_scale(self, part: Part) -> Scale:
        bounded = part.role == "scalar" and np.isfinite(part.bounds).all()
        centre = sum(part.bounds) / 2 if bounded else 0.0
        return Scale(centre, default_unit(self.links[part.name]), centre)

    def pieces(self, observed: Observations) -> list[Piece]:
        """The likelihood of checked outcomes, for the sampler."""
        trials = 0.0 if observed.trials is None else observed.trials
        likelihood = Likelihood(self.gate, self.body, self.links, trials)
        if observed.censored.any():
            pieces = likelihood.exact(np.where(observed.censored, -1.0, observed.lower))
            pieces += likelihood.censored(observed.lower, observed.upper)
        else:
            pieces = likelihood.exact(observed.lower)
        if self.level_is_per_event:
            return [each.by_events() for each in pieces]
        return pieces

    def law(self, **values: ArrayLike) -> Distribution:
        """The law at each part's own values, which are not checked."""
        return self._law({name: self._setting(name, own, False) for name, own in values.items()})

    def law_at(self, predictors: Mapping[str, ArrayLike]) -> Distribution:
        """The law at linear predictors. It answers only what needs no other inputs than these."""
        return self._law({name: self._setting(name, own, True) for name, own in predictors.items()})

    def _setting(self, name: str, given: Any, linked: bool) -> Setting:
        link = self.links.get(name, LINKS["identity"])
        if name == "level" and link.name == "identity":
            # Kernels take the level's logarithm. Where it is not positive there is no law.
            positive = np.where(np.greater(given, 0), given, np.nan)
            return Setting(LINKS["log"], positive, linked=False)
        if not linked and link.name in GATE_KERNELS:
            link = LINKS["logit"]
        return Setting(link, given, linked=linked)

    def _law(self, settings: dict[str, Setting]) -> Distribution:
        parts = settings
        if self.level_is_per_event and {"level", "zero"} <= set(settings):
            whole = settings["level"].predictor + log_events(settings["zero"].predictor)
            settings = settings | {"level": Setting(LINKS["log"], whole, linked=True)}
        return Distribution(self.name, self.gate, self.body, settings, parts)
