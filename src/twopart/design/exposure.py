"""An exposure, such as years insured or hooks set: it makes the overall mean proportional to it."""

import ast
from collections.abc import Mapping

from twopart.errors import ModelError
from twopart.families import Family
from twopart.families.links import POISSON
from twopart.formulas import Formulas, quote
from twopart.formulas.expressions import Expression, called, expression
from twopart.formulas.formulas import follows_level


def _offset_is_exposure(family: Family, given: Mapping[str, str | None]) -> bool:
    """It is, unless the user has written the formula of the part that it would also move."""
    if family.links["level"].name != "log":
        return False
    if family.gate.truncates:
        return follows_level(given["zero"])
    return bool(family.body.exposure_power) and given["dispersion"] is None


def _refuse_clashes(family: Family, formulas: Formulas, column: str) -> None:
    if not isinstance(column, str):
        raise ModelError("exposure must be the name of a column.")
    if family.links["level"].name != "log":
        remedy = "Give the totals as trials=." if family.body.has_trials else ""
        raise ModelError(
            f"The level of this {family.name} model has the {family.links['level'].name} link, so "
            f"its mean cannot be proportional to an exposure. {remedy}".strip()
        )
    if any(column in each.roles() for each in formulas.parts["level"].offsets):
        raise ModelError(f"{column!r} is both the exposure and an offset. Keep one of them.")
    if column in formulas.outcome_columns:
        raise ModelError(f"The exposure {column!r} cannot also be in the outcome.")


def with_exposure(
    family: Family,
    formulas: Formulas,
    column: str | None,
    given: Mapping[str, str | None],
    links: Mapping[str, str],
) -> tuple[Family, tuple[Expression, ...]]:
    """The family that carries it, and the terms of its logarithm. `formulas` get its offsets.

    With no hurdle it is an offset on the level. Under a hurdle, events come at a rate n, so the
    chance of a zero is exp(−n · exposure), and a continuous level is the amount for one event.
    """
    offsets = formulas.parts["level"].offsets
    terms = offsets if _offset_is_exposure(family, given) else ()
    others = offsets[len(terms) :]
    if column is not None:
        _refuse_clashes(family, formulas, column)
        terms = (*terms, expression(f"log({quote(column)})"))
    if not terms:
        return family, ()
    if family.gate.truncates:
        if "zero" in links:
            raise ModelError(
                "With an exposure, a hurdle has the Poisson link. Leave its link out; or, for a "
                "plain offset on the level, give zero= a formula and leave exposure= out."
            )
        family = family.with_link("zero", POISSON)
        lowered = (expression(f"-({each.written})") for each in terms)
        formulas.set_offsets("zero", (*formulas.parts["zero"].offsets, *lowered))
    formulas.set_offsets("level", others if family.level_is_per_event else (*others, *terms))
    carriers = {name for name in family.named("level", "gate") if formulas.parts[name].offsets}
    for name in family.named("level", "gate"):
        for source in carriers & {each[0] for each in formulas.parts[name].couplings}:
            raise ModelError(
                f"part({source}) would carry the exposure into {name}, and the mean would not be "
                "proportional to it. Use tweedie, which ties zeros to the level by itself."
            )
    return family, terms


def exposure_column(terms: tuple[Expression, ...]) -> str | None:
    """The column, if the exposure is just one."""
    match [each.tree for each in terms]:
        case [ast.Call(args=[ast.Name(name)], keywords=[]) as call] if called(call) == "log":
            return name
    return None
