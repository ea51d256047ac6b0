"""Bringing the document of a saved fit up to the current format, one format at a time."""

import ast
from typing import Any

from twopart.formulas.formulas import Formulas, follows_level
from twopart.terms import NamedTerm
from twopart.terms.names import squeezed

Document = dict[str, Any]


def _from_1(document: Document) -> Document:
    """Format 2 holds the design's state under the names of its fields."""
    old = document["design"]
    state = {
        "roles": old["roles"],
        "columns": {"levels": old["levels"], "transforms": old["transforms"]},
        "groups": old["groups"],
        "aliases": old.get("aliases", {}),
        "redundant_exposures": old["redundant exposures"],
    }
    return document | {"format": 2, "design": state}


def _with_offsets_in_gate(document: Document, formulas: Formulas) -> Document:
    """The level's offsets become terms of the gate, each wrapped so that it stays one column."""
    level, renamed = formulas.parts["level"], dict[str, str]()
    known, text = (
        {tuple(each.text for each in term) for term in level.terms},
        formulas.texts["zero"],
    )
    for offset in () if "zero" in document["design"]["redundant_exposures"] else level.offsets:
        if (offset.text,) not in known:
            plain = isinstance(offset.tree, ast.Name | ast.Call)
            text += f" + {offset.written}" if plain else f" + I({offset.text})"
            renamed |= (
                {} if plain else {squeezed(f"zero[{offset.text}]"): f"zero[I({offset.text})]"}
            )

    def rekeyed(by_name: Document) -> Document:
        return {renamed.get(squeezed(name), name): each for name, each in by_name.items()}

    model = document["model"] | {"zero": text, "priors": rekeyed(document["model"]["priors"])}
    parameters = list(rekeyed(dict.fromkeys(document["parameters"])))
    return document | {
        "model": model,
        "parameters": parameters,
        "priors": rekeyed(document["priors"]),
    }


def _from_2(document: Document) -> Document:
    """From format 3, an offset is an exposure unless the gate or Tweedie's φ has a formula.

    Before, it was a covariate of a hurdle's gate, and left φ alone. So those are written out.
    """
    model = document["model"]
    formulas = Formulas(
        model["formula"],
        {"zero": None},
        gates=["zero"],
        named_terms=frozenset(NamedTerm.KINDS.values()),
    )
    if formulas.parts["level"].offsets:
        if model["family"] == "tweedie":
            document = document | {"model": model | {"dispersion": model["dispersion"] or "1"}}
        elif model["family"].startswith("hurdle_") and follows_level(model["zero"]):
            document = _with_offsets_in_gate(document, formulas)
    design = {key: each for key, each in document["design"].items() if key != "redundant_exposures"}
    return document | {"format": 3, "design": design, "widening": None}


_STEPS = {1: _from_1, 2: _from_2}
FORMAT = max(_STEPS) + 1


def migrated(document: Document) -> Document:
    while document["format"] < FORMAT:
        document = _STEPS[document["format"]](document)
    return document
