"""What the user said about an experiment: each column's role, and what to show."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from twopart.errors import ModelError
from twopart.families import get_family
from twopart.priors import Prior, ScalarPrior


@dataclass(frozen=True)
class Roles:
    outcomes: list[str]
    treatment: str | None  # a pilot has none
    covariates: list[str]
    strata: list[str]
    by: list[str]
    unit: str | None
    cluster: str | None
    per: str | None
    weights: str | None
    cap: float | None

    def __post_init__(self) -> None:
        single = self.treatment, self.unit, self.cluster, self.per, self.weights
        named = [*self.outcomes, *self.traits, *(name for name in single if name is not None)]
        if not self.outcomes or not all(isinstance(name, str | int) for name in named):
            raise ModelError(
                "Name one or more outcomes. outcome, covariates, strata and by take a column or a "
                "list of them, and treatment, unit, cluster, per and weights take one column."
            )
        others = [*self.traits, self.unit, self.cluster, self.per, self.weights]
        if self.treatment in (*self.outcomes, *filter(None, others)):
            raise ModelError(f"The treatment {self.treatment!r} cannot also have another role.")
        for name in (name for name in self.outcomes if name in others):
            raise ModelError(f"The outcome {name!r} cannot also have another role.")
        if self.unit in self.traits:
            raise ModelError(f"The unit {self.unit!r} cannot also be a covariate, or the like.")
        if self.cap is not None and not (isinstance(self.cap, Real) and 0.5 <= self.cap <= 1):
            raise ModelError(
                f"cap is a quantile from 0.5 to 1, such as 0.999, and not {self.cap!r}."
            )

    @property
    def traits(self) -> list[str]:
        """The columns that describe a unit as it was before assignment."""
        return list(dict.fromkeys([*self.covariates, *self.strata, *self.by]))

    @property
    def row_word(self) -> str:
        """What one row stands for, once events have been summed."""
        return self.unit or "row"

    @property
    def assigned_word(self) -> str:
        """What was assigned to an arm."""
        return self.cluster or self.row_word

    def measure(self, outcome: str) -> str:
        """What an effect is on, and what it is per."""
        if self.per:
            return f"ratio of {outcome} per {self.per}"
        return f"mean of {outcome} per {self.row_word}"


@dataclass(frozen=True)
class ModelOptions:
    family: str | None
    dispersion: str | None
    priors: Mapping[str, Prior] | None

    def __post_init__(self) -> None:
        if self.family and get_family(self.family).body.has_trials:
            raise ModelError(
                f"An experiment's model takes no totals, so it cannot be {self.family}. For a "
                "share of totals, name their column with per=."
            )
        if not isinstance(self.priors, Mapping | None):
            raise ModelError(
                'priors maps names to priors: {"level[arm]": tp.priors.Normal(0, 0.1)}.'
            )

    @property
    def given(self) -> bool:
        return bool(self.family or self.dispersion or self.priors)


@dataclass(frozen=True)
class Questions:
    allocation: Any
    lift_prior: ScalarPrior | None
    threshold: float | None
    quantiles: tuple[float, ...]
    best: str
    interval: float
    seed: int

    def __post_init__(self) -> None:
        if self.best not in ("highest", "lowest"):
            raise ModelError(f"best is 'highest' or 'lowest', and not {self.best!r}.")
