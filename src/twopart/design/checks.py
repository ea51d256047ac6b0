"""What a design can get wrong about offsets, and what its zeros leave unknown."""

import ast

import numpy as np
import pandas as pd

from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import Indexed
from twopart.design.design import Design
from twopart.design.specification import Specification
from twopart.errors import DataError, FormulaError, listed
from twopart.families import Observations
from twopart.tables import label, ordered_levels, row_label
from twopart.terms import Layout

_LARGEST_OFFSET = 30  # e³⁰ is past any exposure, so this is an exposure that was not logged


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


def check_offsets(design: Design, frame: pd.DataFrame) -> None:
    links = design.model.family.links
    for part, formula in design.formulas.parts.items():
        for offset in formula.offsets if links[part].name != "identity" else ():
            values = ColumnMaker(frame, design.state.columns).numbers(offset)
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


def _what_sets_the_level(design: Design, layout: Layout, own: str) -> str:
    family = design.model.family
    if layout.coupled:
        return f"so {own} level rests on the coupling between the parts and the prior"
    if family.named("gate"):
        return f"so {own} level rests on the prior"
    return f"so the data say that {own} level is low, and the prior says how low"


def sparse_level_notes(
    design: Design, frame: pd.DataFrame, layout: Layout, observed: Observations
) -> list[str]:
    """Name the categories whose rows may all be zero: the data say little of their level."""
    level = layout.parts["level"]
    if not level.couplings and not any(isinstance(term, Indexed) for term in level.terms):
        return []
    formulas = design.formulas.parts
    sources = ["level", *(coupling.source for coupling in level.couplings)]
    used = {n for part in sources for term in formulas[part].terms for f in term for n in f.roles()}
    notes = []
    for name in (name for name in design.categories if name in used):
        codes, levels = ordered_levels(frame[name])
        empty = np.bincount(codes, observed.lower > 0) == 0
        if empty.any():
            verb, own = ("has", "its") if empty.sum() == 1 else ("have", "their")
            limits = observed.censored[empty[codes]].any()
            what = "no value above a limit" if limits else "only zeros"
            names = listed([label(levels[k]) for k in np.flatnonzero(empty)])
            notes.append(
                f"{name} {names} {verb} {what}, {_what_sets_the_level(design, layout, own)}."
            )
    return notes
