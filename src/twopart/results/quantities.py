"""What can be asked of a fitted law."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from operator import methodcaller
from typing import Any

import numpy as np

from twopart.errors import ModelError, choices
from twopart.families import Distribution, Family


def _logarithm(of: Callable[[Distribution], Any], law: Distribution) -> Any:
    """Undefined where the quantity is 0."""
    values = of(law)
    return np.log(np.where(values > 0, values, np.nan))


@dataclass(frozen=True, eq=False)
class Quantity:
    label: str  # with {} for the outcome
    of: Callable[[Distribution], Any]
    kind: str  # what a family knows it as
    kinked: bool = False  # a quantile turns a corner where it leaves zero
    share: float | None = None  # of all outcomes, that lie below a quantile
    # `resolve` fills these in from the family; see `Dependence`.
    inputs: tuple[str, ...] = ()
    follows_level: bool = False
    shifts: Mapping[str, Any] = field(default_factory=dict)  # of some predictors, in each draw

    def shifted(self, predictors: dict[str, Any]) -> dict[str, Any]:
        return predictors | {part: predictors[part] + by for part, by in self.shifts.items()}

    @property
    def is_chance(self) -> bool:
        return self.kind in ("p_zero", "p_one", "exceeds", "proportion", "zero", "boundary", "one")

    def hurdle_share(self, family: Family) -> float | None:
        """Its share, if it is the level times a function that is 0 where zeros have that share."""
        return self.share if self.follows_level and "zero" in family.parts else None

    def logged(self) -> "Quantity":
        return replace(self, of=partial(_logarithm, self.of), follows_level=False, share=None)

    def __repr__(self) -> str:
        return self.label.format("the outcome")


def quantile(q: float) -> Quantity:
    """The outcome's quantile, zeros included."""
    if not isinstance(q, Real) or not 0 < q < 1:
        raise ModelError(f"A quantile lies strictly between 0 and 1, such as 0.9, and not {q!r}.")
    return Quantity(
        f"{100 * q:g}% quantile of {{}}",
        methodcaller("ppf", q),
        "quantile",
        kinked=True,
        share=float(q),
    )


def exceeds(threshold: float) -> Quantity:
    """The chance that the outcome is above the threshold."""
    if not isinstance(threshold, Real) or threshold != threshold:
        raise ModelError(f"exceeds() takes a number, and not {threshold!r}.")
    label = f"chance that {{}} exceeds {threshold:g}"
    return Quantity(label, methodcaller("sf", threshold), "exceeds")


_LABELS = {
    "mean": "mean of {}",
    "median": "median of {}",
    "mean_positive": "mean of {} where positive",
    "median_positive": "median of {} where positive",
    "p_zero": "chance that {} is zero",
    "p_one": "chance that {} is one",
    "proportion": "proportion of {}",
}


def _named(name: str, family: Family) -> Quantity:
    name = "dispersion" if name == family.dispersion_name else name
    if name in family.parts:
        meaning = family.meaning(name)
        label = f"{name} of {{}}" + ("" if meaning == name else f" ({meaning})")
        return Quantity(label, methodcaller("part", name), name)
    known = [each for each in _LABELS if each != "proportion" or family.body.has_trials]
    if name not in known:
        raise ModelError(
            f"There is no quantity {name!r}. {choices(name, [*known, *family.parts])} "
            "There are also tp.quantile(0.9) and tp.exceeds(100)."
        )
    kind = "quantile" if name == "median" else name
    share = 0.5 if name == "median" else None
    return Quantity(_LABELS[name], methodcaller(name), kind, "median" in name, share)


def resolve(quantity: str | Quantity, family: Family) -> Quantity:
    asked = quantity if isinstance(quantity, Quantity) else _named(str(quantity), family)
    inputs, follows_level = family.dependence(asked.kind)
    return replace(asked, inputs=inputs, follows_level=follows_level)
