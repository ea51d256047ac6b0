"""Bringing the document of a saved fit up to the current format, one format at a time."""

from typing import Any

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


_STEPS = {1: _from_1}
FORMAT = max(_STEPS) + 1


def migrated(document: Document) -> Document:
    while document["format"] < FORMAT:
        document = _STEPS[document["format"]](document)
    return document
