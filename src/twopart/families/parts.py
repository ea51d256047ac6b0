"""The parameters of a law, as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from twopart.priors import LogNormal, ScalarPrior

Role = Literal["level", "gate", "dispersion", "scalar"]
ROLES: tuple[Role, ...] = ("level", "gate", "dispersion", "scalar")  # in the order of a report
TRIALS = "trials"  # an input of some laws that is given with the data, and not fitted
COEFFICIENT_SD = 2.5  # of the default priors, in the part's units
DISPERSION_SD = 1.5  # of the logarithm, in the default prior


class Drift(NamedTuple):
    """A centre that moves by `slope` × (a scalar part − `pivot`)."""

    scalar: str
    slope: float
    pivot: float


@dataclass(frozen=True)
class Scale:
    """Where a part's predictor lies and how far it may move: what default priors scale with."""

    centre: float  # where the default prior puts the predictor
    unit: float
    typical: float  # where the data put it; a coupling to the part is centred here
    drift: Drift | None = None

    @property
    def drift_note(self) -> str:
        """For the words that describe a default prior."""
        return f", where {self.drift.scalar} is {self.drift.pivot:g}" if self.drift else ""


@dataclass(frozen=True)
class Part:
    """A scalar is one number for all rows. Any other part has a formula.

    A gate's formula defaults to the level's terms, and a dispersion's to a constant.
    """

    name: str
    role: Role
    meaning: str
    links: tuple[str, ...]  # the default comes first
    bounds: tuple[float, float]  # of its values; only a gate may reach them
    # If it is one number, that is reported by this name, on its own scale, and has this prior.
    constant_name: str | None = None
    default_prior: Callable[[Scale], ScalarPrior] | None = None
    above: str | None = None  # an earlier scalar that it has to exceed


def positive_level(meaning: str = "mean", links: tuple[str, ...] = ("log", "identity")) -> Part:
    return Part("level", "level", meaning, links, (0, math.inf))


def proportion_level(meaning: str = "mean") -> Part:
    return Part("level", "level", meaning, ("logit",), (0, 1))


def chance(name: str, meaning: str) -> Part:
    return Part(name, "gate", meaning, ("logit", "probit", "cloglog"), (0, 1))


def _around_centre(scale: Scale) -> ScalarPrior:
    return LogNormal(scale.centre, DISPERSION_SD)


def dispersion(name: str, default_prior: Callable[[Scale], ScalarPrior] = _around_centre) -> Part:
    return Part("dispersion", "dispersion", name, ("log",), (0, math.inf), name, default_prior)


def scalar(
    name: str,
    default_prior: Callable[[Scale], ScalarPrior],
    bounds: tuple[float, float] = (-math.inf, math.inf),
    above: str | None = None,
) -> Part:
    return Part(name, "scalar", name, ("identity",), bounds, name, default_prior, above)
