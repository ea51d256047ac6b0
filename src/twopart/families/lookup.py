"""Families, and their laws at fixed values, by name."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from twopart.errors import ModelError, choices
from twopart.families.catalogue import CATALOGUE
from twopart.families.family import Family, parts_of
from twopart.families.laws import Distribution, numbers
from twopart.families.links import LINKS
from twopart.families.parts import TRIALS

FAMILY_NAMES = tuple(CATALOGUE)
# A beta body gives no zeros of its own, so its hurdle and its zero inflation are one law.
_ALIASES = {"hurdle_beta": "zero_inflated_beta"}


def gated_names(body: str) -> list[str]:
    """The families that put a gate in front of this body, the most usual first."""
    return [name for name, (gate, own) in CATALOGUE.items() if gate.prefix and own.name == body]


def _unknown_family(name: object) -> ModelError:
    remedy = choices(name, FAMILY_NAMES, most=len(FAMILY_NAMES))
    for prefix in {gate.prefix for gate, _ in CATALOGUE.values()} - {""}:
        if (body := str(name).removeprefix(prefix)) in CATALOGUE:
            fitting = " or ".join(gated_names(body) or [body])
            remedy = f"That gate does not suit a {body} body: use {fitting}."
    return ModelError(f"There is no family {name!r}. {remedy}")


def get_family(name: str, links: Mapping[str, str] | None = None) -> Family:
    """The family of that name, with `links` in place of its default links."""
    if not isinstance(name, str) or _ALIASES.get(name, name) not in CATALOGUE:
        raise _unknown_family(name)
    name = _ALIASES.get(name, name)
    gate, body = CATALOGUE[name]
    parts = parts_of(gate, body)
    chosen = {part: LINKS[own.links[0]] for part, own in parts.items()}
    if not isinstance(links, Mapping | None):
        raise ModelError('links must map parts to links, as in links={"zero": "probit"}.')
    for part, link in (links or {}).items():
        if part not in parts:
            raise ModelError(f"{name} has no part {part!r} to link. {choices(part, parts)}")
        if link not in parts[part].links:
            raise ModelError(
                f"The part {part!r} of {name} cannot take the link {link!r}. "
                + choices(link, parts[part].links)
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
        if part not in family.inputs:
            own_name = part == family.dispersion_name
            remedy = (
                f"Give its {part} as dispersion=." if own_name else choices(part, family.inputs)
            )
            raise ModelError(f"{name} has no part {part!r}. {remedy}")
    if missing := [part for part in family.inputs if part not in values]:
        raise ModelError(f"{name} also needs {' and '.join(f'{part}=' for part in missing)}.")
    arrays = {part: _checked(family, part, values[part]) for part in family.inputs}
    try:
        np.broadcast(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{part} {array.shape}" for part, array in arrays.items())
        raise ModelError(f"The values' shapes do not broadcast together: {shapes}.") from None
    for own in family.parts.values():
        if own.above and not (arrays[own.name] > arrays[own.above]).all():
            raise ModelError(f"In {name}, {own.name} must be above {own.above}.")
    return family.law(**arrays)


def _checked(family: Family, name: str, given: ArrayLike) -> np.ndarray:
    values = numbers(name, given).copy()
    if name == TRIALS:
        whole = np.isfinite(values) & (values == np.floor(values))
        valid, rule = whole & (values >= 1), "a whole number, 1 or more"
    elif family.parts[name].role == "gate":
        valid, rule = (values >= 0) & (values <= 1), "a probability, from 0 to 1"
    else:
        least, most = family.parts[name].bounds
        valid, rule = (values > least) & (values < most), f"strictly between {least} and {most}"
        if most == np.inf:
            rule = "positive and finite" if least == 0 else "finite"
    if not valid.all():
        raise ModelError(f"In {family.name}, {name} must be {rule}, not {values[~valid][0]:g}.")
    return values
