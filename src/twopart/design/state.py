"""What a design learned from the fitted rows, and needs again for any others."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from twopart.columns.aliases import Aliases
from twopart.columns.maker import ColumnState


@dataclass
class DesignState:
    roles: dict[str, str]  # of each column: "number" or "label"
    columns: ColumnState = field(default_factory=ColumnState)
    groups: dict[str, list[str]] = field(default_factory=dict)  # each grouping's levels
    aliases: dict[str, Aliases] = field(default_factory=dict)  # by part
    typical_log_exposure: float = 0.0  # the one that a constant dispersion is for
    named_terms: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's own
    # Of 0 and 1, those that some rows have exactly. A class that ends there does not include them.
    recorded_apart: list[float] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self), default=lambda value: value.tolist()))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "DesignState":
        columns = stored["columns"]
        typed: dict[str, Any] = {
            "columns": ColumnState(columns["levels"], _restored(columns["transforms"])),
            "aliases": {part: Aliases(**own) for part, own in stored["aliases"].items()},
        }
        return cls(**(stored | typed))


def _restored(value: Any) -> Any:
    """A transform's state. JSON has no matrices, and turns poly()'s whole keys into text."""
    if isinstance(value, list) and np.ndim(value) > 1:
        return np.array(value)
    if not isinstance(value, dict):
        return value
    return {int(key) if key.isdigit() else key: _restored(own) for key, own in value.items()}
