"""What a design can get wrong about offsets, and what its zeros leave unknown."""

import ast

import numpy as np
import pandas as pd

from twopart.columns.matrices import Indexed
from twopart.design.design import Design
from twopart.design.specification import Specification
from twopart.errors import DataError, FormulaError, listed
from twopart.families import Observations, suggest_family
from twopart.tables import label, ordered_levels, row_label
from twopart.terms import Layout

_LARGEST_OFFSET = 30  # e³⁰ is past any exposure, so this is an exposure that was not logged
_SMALL_COUNT = 100  # larger whole numbers are as a rule rounded amounts


def refuse_empty_parts(model: Specification) -> None:
    """A predictor with no terms is 0, which fixes a gate at 50%, and is seldom what was meant."""
    formulas, family = model.formulas, model.family
    for name in (name for name in formulas.texts if formulas.parts[name].empty):
        remedy = "For a constant that is estimated, write 1."
        if name in family.named("gate")[:1]:
            remedy = f'For no gate at all, use family="{family.body.name}". {remedy}'
        raise FormulaError(
            f"The formula for {name}, {formulas.texts[name]!r}, has no terms. {remedy}"
        )


def family_notes(outcome: str, observed: Observations, exposed: bool) -> list[str]:
    """For the default family, which never follows the values: that would depend on their unit."""
    y = observed.y[~observed.censored]
    suited, positive = suggest_family(y), y[y > 0]
    if not len(positive):
        return []
    if "beta" in suited:
        return [
            f"Every value of {outcome} is from 0 to 1. The default gamma body keeps their mean, "
            f'but knows no upper bound. For a proportion, give family="{suited}".'
        ]
    if "negbinomial" in suited and np.median(positive) <= _SMALL_COUNT:
        # Under a hurdle, a count's mean need not be proportional to an exposure.
        suited = suited.replace("hurdle_", "zero_inflated_") if exposed else suited
        return [
            f"Every value of {outcome} is a whole number. The default gamma body keeps their mean, "
            f'but not their steps. For counts, give family="{suited}".'
        ]
    return []


def check_offsets(design: Design, frame: pd.DataFrame) -> None:
    links = design.model.family.links
    for part, formula in design.formulas.parts.items():
        for offset in formula.offsets if links[part].name != "identity" else ():
            values = design.maker(frame).numbers(offset)
            logged = any(
                isinstance(n, ast.Call) and "log" in ast.unparse(n.func)
                for n in ast.walk(offset.tree)
            )
            if not logged and (large := np.abs(values) > _LARGEST_OFFSET).any():
                at = int(large.argmax())
                raise DataError(
                    f"offset({offset.text}) is {label(values[at])} in {row_label(frame, at)}"
                    f", but an offset is added on the {links[part].name} scale. If this is an "
                    f"exposure, write offset(log({offset.text}))."
                )


def _why_unsure(design: Design, layout: Layout, own: str, side: str) -> str:
    """`side` is "low" or "high": all that the data say of the level."""
    if layout.coupled:
        return f"so {own} level rests on the coupling between the parts and the prior"
    if side == "low" and design.model.family.named("gate"):
        return f"so {own} level rests on the prior, which by default is like the others' values"
    return f"so the data say that {own} level is {side}, and the prior says how {side}"


def _level_categories(design: Design, layout: Layout) -> list[str]:
    """Those that give the level a coefficient for each of their values."""
    level, formulas = layout.parts["level"], design.formulas.parts
    if not level.couplings and not any(isinstance(term, Indexed) for term in level.terms):
        return []
    sources = ["level", *(coupling.source for coupling in level.couplings)]
    used = {n for part in sources for term in formulas[part].terms for f in term for n in f.roles()}
    return [name for name in design.categories if name in used]


def sparse_level_notes(
    design: Design, frame: pd.DataFrame, layout: Layout, observed: Observations
) -> list[str]:
    """Name the categories whose rows bound their level on one side only."""
    largest = design.model.family.body.upper if observed.trials is None else observed.trials
    maybe_zero, maybe_largest = observed.lower == 0, observed.upper >= largest
    sides = [
        ("low", maybe_zero, "only zeros", "no value above a limit"),
        ("high", maybe_largest, "only the largest value possible", "no value below a limit"),
    ]
    notes = []
    for name in _level_categories(design, layout):
        codes, levels = ordered_levels(frame[name])
        named = np.zeros(len(levels), dtype=bool)
        for side, extreme, if_exact, if_censored in sides:
            found = (np.bincount(codes, ~extreme) == 0) & ~named
            if found.any():
                verb, own = ("has", "its") if found.sum() == 1 else ("have", "their")
                what = if_censored if observed.censored[found[codes]].any() else if_exact
                names = listed([label(levels[k]) for k in np.flatnonzero(found)])
                notes.append(
                    f"{name} {names} {verb} {what}, {_why_unsure(design, layout, own, side)}."
                )
            named |= found
    return notes
