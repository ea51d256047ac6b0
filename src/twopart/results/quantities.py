"""What can be asked of a fitted law."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from operator import methodcaller
from typing import Any

from twopart.errors import ModelError, choices
from twopart.families import Distribution, Family


@dataclass(frozen=True)
class Quantity:
    label: str  # with {} for the outcome
    of: Callable[[Distribution], Any]
    scales: bool = False  # whether it is in the outcome's units
    parts: tuple[str, ...] | None = None  # those that it depends on, if not all
    kinked: bool = False  # a quantile turns a corner where it leaves zero
    scales_for_counts: bool = False  # most quantities of a count law are no multiple of its level

    def follows_level(self, family: Family) -> bool:
        """Whether it is proportional to exp(the level's predictor)."""
        proportional = self.scales_for_counts if family.body.discrete else self.scales
        return proportional and family.links["level"].name == "log"

    def __repr__(self) -> str:
        return self.label.format("the outcome")


def quantile(q: float) -> Quantity:
    """The outcome's quantile, zeros included."""
    if not isinstance(q, Real) or not 0 < q < 1:
        raise ModelError(f"A quantile lies strictly between 0 and 1, such as 0.9, and not {q!r}.")
    return Quantity(
        f"{100 * q:g}% quantile of {{}}", methodcaller("ppf", q), scales=True, kinked=True
    )


def exceeds(threshold: float) -> Quantity:
    """The chance that the outcome is above the threshold."""
    if not isinstance(threshold, Real) or threshold != threshold:
        raise ModelError(f"exceeds() takes a number, and not {threshold!r}.")
    return Quantity(f"chance that {{}} exceeds {threshold:g}", methodcaller("sf", threshold))


_LABELS = {
    "mean": "mean of {}",
    "median": "median of {}",
    "mean_positive": "mean of {} where positive",
    "median_positive": "median of {} where positive",
    "p_zero": "chance that {} is zero",
    "p_one": "chance that {} is one",
}


def resolve(quantity: str | Quantity, family: Family) -> Quantity:
    if isinstance(quantity, Quantity):
        return quantity
    name = "dispersion" if quantity == family.body.dispersion_name else str(quantity)
    if name in family.parts:
        label = f"{name} of {{}} ({family.meaning(name)})"
        level = name == "level"
        return Quantity(label, methodcaller("part", name), level, (name,), scales_for_counts=level)
    if name not in _LABELS:
        raise ModelError(
            f"There is no quantity {quantity!r}. {choices(name, [*_LABELS, *family.parts])} "
            "There are also tp.quantile(0.9) and tp.exceeds(100)."
        )
    gates = tuple(part for part in family.parts if part not in ("level", "dispersion"))
    parts = None
    if name == "p_zero" and (family.gate == "hurdle" or not family.body.discrete):
        parts = gates
    elif name.endswith("_positive") and "one" not in gates:
        parts = tuple(part for part in family.parts if part not in gates)
    return Quantity(
        _LABELS[name],
        methodcaller(name),
        scales=not name.startswith("p_"),
        parts=parts,
        kinked="median" in name,
        scales_for_counts=name == "mean" and family.gate != "hurdle",
    )
