"""Numbers and tables as text for people."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from twopart.tables.labels import label


def number(value: float, digits: int = 3) -> str:
    """That many significant digits, but never fewer than a whole number has."""
    if math.isnan(value):
        return "undefined"
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value + 0.0:.{digits - 1}g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def percent(share: float) -> str:
    """It never rounds to certainty."""
    if math.isnan(share):
        return "undefined"
    if 0.999 < share < 1 or 0 < share < 0.001:
        return ">99.9%" if share > 0.5 else "<0.1%"
    return f"{100 * share:,.{int(0 < abs(share) < 0.1 or 0.99 < share < 1)}f}%"


def probability(share: float) -> str:
    """A share of draws, which cannot show that anything is certain."""
    return percent(float(np.clip(share, 1e-9, 1 - 1e-9)))


def printable(text: str) -> str:
    """Control characters in a label must not steer a terminal."""
    return "".join(c if c.isprintable() or c in "\n\u00a0\u202f" else "\ufffd" for c in text)


def cell_text(value: Any, exact: bool = False) -> str:
    return number(value) if isinstance(value, float | np.floating) and not exact else label(value)


def table_text(table: pd.DataFrame, exact: Collection[str] = ()) -> str:
    """Aligned columns; the first is set left. `exact` columns hold labels and are not rounded."""
    columns = []
    for position, (name, values) in enumerate(table.items()):
        cells = [str(name), *(cell_text(value, name in exact) for value in values)]
        cells = [printable(cell).replace("\n", " ") for cell in cells]
        width, prose = (
            max(map(len, cells)),
            any(c[:1].isalpha() and c != "undefined" for c in cells[1:]),
        )
        columns.append([c.ljust(width) if prose or not position else c.rjust(width) for c in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
