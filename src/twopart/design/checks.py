"""What a design can get wrong about offsets, and what its zeros leave unknown."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from twopart.design.columns import ColumnMaker
from twopart.design.design import Learned
from twopart.design.formulas import Formulas
from twopart.design.matrices import Indexed
from twopart.errors import DataError, FormulaError, listed
from twopart.tables import label, ordered_levels, row_label

_LARGEST_OFFSET = 30  # e³⁰ is past any exposure, so this is an exposure that was not logged


def refuse_empty_parts(formulas: Formulas, body: str) -> None:
    """A predictor with no terms is 0, which fixes a gate at 50%, and is seldom what was meant."""
    for name in (name for name in formulas.texts if formulas.parts[name].empty):
        remedy = "For a constant that is estimated, write 1."
        if name in ("zero", "boundary"):
            remedy = f'For no gate at all, use family="{body}". {remedy}'
        raise FormulaError(
            f"The formula for {name}, {formulas.texts[name]!r}, has no terms. {remedy}"
        )


def check_offsets(learned: Learned, links: Mapping[str, Any]) -> None:
    design = learned.design
    for part, formula in design.formulas.parts.items():
        for offset in formula.offsets if links[part].name != "identity" else ():
            values = ColumnMaker(learned.data, design.memory, False).numbers(offset)
            logged = any(
                isinstance(n, ast.Call) and "log" in ast.unparse(n.func)
                for n in ast.walk(offset.tree)
            )
            if not logged and (large := np.abs(values) > _LARGEST_OFFSET).any():
                at = int(large.argmax())
                raise DataError(
                    f"offset({offset.text}) is {label(values[at])} in {row_label(learned.data, at)}"
                    f", but an offset is added on the {links[part].name} scale. If this is an "
                    f"exposure, write offset(log({offset.text}))."
                )


def sparse_level_notes(learned: Learned, y: np.ndarray) -> list[str]:
    """Name the categories whose rows are all zero: the data say nothing direct of their level."""
    parts = learned.matrices.parts
    level = parts["level"]
    if not level.couplings and not any(isinstance(term, Indexed) for term in level.terms):
        return []
    coupled = any(matrix.couplings for matrix in parts.values())
    formulas = learned.design.formulas.parts
    sources = ["level", *(coupling.source for coupling in level.couplings)]
    used = {n for part in sources for term in formulas[part].terms for f in term for n in f.roles()}
    notes = []
    for name in (name for name in learned.design.categories if name in used):
        codes, levels = ordered_levels(learned.data[name])
        empty = [label(levels[k]) for k in np.flatnonzero(np.bincount(codes, y > 0) == 0)]
        if empty:
            basis = "the coupling between the parts and the prior" if coupled else "the prior"
            verb, own = ("has", "its") if len(empty) == 1 else ("have", "their")
            notes.append(
                f"{name} {listed(empty)} {verb} only zeros, so {own} level rests on {basis}."
            )
    return notes
