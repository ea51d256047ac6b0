"""A family: a gate, a body and the links of their parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from twopart.errors import ModelError, choices
from twopart.families.bodies import BODIES
from twopart.families.body import Body
from twopart.families.chances import GATE_KERNELS, SUMMED
from twopart.families.gates import GATES, Term
from twopart.families.laws import Distribution, numbers
from twopart.families.links import LINKS, Link, Setting, picked
from twopart.families.outcomes import check_outcome
from twopart.families.rows import Factor

_PAIRS = {
    f"{gate}_{body.name}" if gate else body.name: (gate, body)
    for gate in GATES
    for body in BODIES
    if gate is None or gate in body.gates
}
FAMILY_NAMES = tuple(_PAIRS)
# A beta body gives no zeros of its own, so its hurdle and its zero inflation are one law.
_ALIASES = {"hurdle_beta": "zero_inflated_beta"}


@dataclass(frozen=True)
class Family:
    name: str
    gate: str | None
    body: type[Body]
    links: dict[str, Link]

    def __hash__(self) -> int:
        return hash((self.name, *self.links.values()))

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.links)

    def meaning(self, part: str) -> str:
        """What a part is, for labels. A gate is always the chance of a spike."""
        body = self.body
        mixed = body.discrete and self.gate != "hurdle"
        where = (
            "" if self.gate is None else " of the count law" if body.discrete else " off the spike"
        )
        return {
            "level": "mean" + where if mixed else body.level_meaning + where * (not body.discrete),
            "zero": "chance of a structural zero" if mixed else "chance of a zero",
            "boundary": "chance of a 0 or a 1",
            "one": "chance of a 1, given a 0 or a 1",
            "dispersion": str(body.dispersion_name),
        }[part].replace("off the spike", "between 0 and 1" if body.upper == 1 else "where positive")

    def check_outcome(
        self, y: ArrayLike, column: str, label_of_position: Callable[[int], str]
    ) -> None:
        values = np.asarray(y, dtype=float)
        check_outcome(self.name, GATES[self.gate], self.body, values, column, label_of_position)

    def factors(self, y: ArrayLike) -> list[Factor]:
        """The likelihood of a checked outcome, for the sampler."""
        terms = GATES[self.gate].terms(self.body, self.links, np.asarray(y, dtype=float))
        return [self._factor(term) for term in terms if term.mask.any()]

    def _factor(self, term: Term) -> Factor:
        rows = np.flatnonzero(term.mask)
        statistics = np.array([picked(each, term.mask) for each in term.statistics], dtype=float)
        if term.parts[0] != "level":
            kernel = SUMMED.get(term.kernel, term.kernel)
            return Factor(kernel, term.parts, rows, statistics, poolable=True)
        identity = self.links["level"].name == "identity"
        return Factor(
            term.kernel,
            term.parts,
            rows,
            statistics,
            poolable=self.body.poolable,
            gaussian=self.body.gaussian and not identity,
            identity_link=identity,
            information_power=self.body.information_power,
            mixer=term.mixer,
        )

    def law(self, **values: ArrayLike) -> Distribution:
        """The law at each part's own values, which are not checked."""
        return self._law({part: self._setting(part, values[part], False) for part in self.parts})

    def law_at(self, predictors: Mapping[str, ArrayLike]) -> Distribution:
        """The law at each part's linear predictor."""
        return self._law({part: self._setting(part, predictors[part], True) for part in self.parts})

    def _setting(self, part: str, given: Any, linked: bool) -> Setting:
        link = self.links[part]
        if link.name == "identity":
            # Kernels take the level's logarithm. Where it is not positive there is no law.
            return Setting(
                LINKS["log"], np.where(np.greater(given, 0), given, np.nan), linked=False
            )
        if not linked and link.name in GATE_KERNELS:
            link = LINKS["logit"]
        return Setting(link, given, linked=linked)

    def _law(self, settings: dict[str, Setting]) -> Distribution:
        return Distribution(GATES[self.gate], self.body, settings)


def _unknown_family(name: object) -> ModelError:
    reason = ""
    for body in BODIES:
        if name in [f"{gate}_{body.name}" for gate in GATES if gate]:
            fitting = " or ".join(f"{gate}_{body.name}" for gate in body.gates)
            reason = f"That gate does not suit a {body.name} body: use {fitting}."
    remedy = reason or choices(name, FAMILY_NAMES, most=len(FAMILY_NAMES))
    return ModelError(f"There is no family {name!r}. {remedy}")


def get_family(name: str, links: Mapping[str, str] | None = None) -> Family:
    """The family of that name, with `links` in place of its default links."""
    if not isinstance(name, str) or _ALIASES.get(name, name) not in _PAIRS:
        raise _unknown_family(name)
    name = _ALIASES.get(name, name)
    gate, body = _PAIRS[name]
    allowed = {"level": body.level_links} | dict.fromkeys(GATES[gate].parts, tuple(GATE_KERNELS))
    if body.dispersion_name:
        allowed["dispersion"] = ("log",)
    chosen = {part: LINKS[names[0]] for part, names in allowed.items()}
    if not isinstance(links, Mapping | None):
        raise ModelError('links must map parts to links, as in links={"zero": "probit"}.')
    for part, link in (links or {}).items():
        if part not in allowed:
            raise ModelError(f"{name} has no part {part!r} to link. {choices(part, allowed)}")
        if link not in allowed[part]:
            raise ModelError(
                f"The part {part!r} of {name} cannot take the link {link!r}. "
                + choices(link, allowed[part])
            )
        chosen[part] = LINKS[link]
    return Family(name, gate, body, chosen)


def distribution(name: str, **values: ArrayLike) -> Distribution:
    """A family's law at fixed values of its parts, which broadcast against each other.

    >>> float(distribution("hurdle_gamma", zero=0.25, level=400, dispersion=2).mean())
    300.0
    """
    family = get_family(name)
    for part in values:
        if part not in family.parts:
            own_name = part == family.body.dispersion_name
            remedy = f"Give its {part} as dispersion=." if own_name else choices(part, family.parts)
            raise ModelError(f"{name} has no part {part!r}. {remedy}")
    if missing := [part for part in family.parts if part not in values]:
        raise ModelError(f"{name} also needs {' and '.join(f'{part}=' for part in missing)}.")
    arrays = {part: _checked(family, part, given) for part, given in values.items()}
    try:
        np.broadcast(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{part} {array.shape}" for part, array in arrays.items())
        raise ModelError(f"The values' shapes do not broadcast together: {shapes}.") from None
    return family.law(**arrays)


def _checked(family: Family, part: str, given: ArrayLike) -> np.ndarray:
    values = numbers(part, given).copy()
    if part in GATES[family.gate].parts:
        valid, rule = (values >= 0) & (values <= 1), "a probability, from 0 to 1"
    elif part == "level" and family.body.upper == 1:
        valid, rule = (values > 0) & (values < 1), "strictly between 0 and 1"
    else:
        valid, rule = (values > 0) & (values < np.inf), "positive and finite"
    if not valid.all():
        raise ModelError(f"In {family.name}, {part} must be {rule}, not {values[~valid][0]:g}.")
    return values
