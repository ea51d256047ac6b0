"""Numbers and tables as text for people."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import printable
from twopart.tables.labels import label

_NOT_WORDS = ("undefined", "inf", "control", "yes", "no")


def number(value: float, digits: int = 3) -> str:
    """That many significant digits, but never fewer than a whole number has."""
    if math.isnan(value):
        return "undefined"
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value + 0.0:.{digits}g}"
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


def _cell(value: Any, exact: bool) -> str:
    if isinstance(value, bool | np.bool_) and not exact:
        return "yes" if value else "no"
    return (
        number(float(value))
        if isinstance(value, float | np.floating) and not exact
        else label(value)
    )


def text_columns(table: pd.DataFrame, exact: Collection[str] = ()) -> list[tuple[list[str], bool]]:
    """Each column's heading and cells, and whether they are words, which are set left.

    The first column and the `exact` ones hold labels, and are not rounded.
    """
    columns = []
    for position, (name, values) in enumerate(table.items()):
        named = name in exact or (not position and name != "estimate")
        cells = [str(name), *(_cell(value, named) for value in values)]
        words = named or any(c[:1].isalpha() and c not in _NOT_WORDS for c in cells[1:])
        columns.append(([printable(cell).replace("\n", " ") for cell in cells], words))
    return columns


def table_text(table: pd.DataFrame, exact: Collection[str] = ()) -> str:
    aligned = []
    for cells, words in text_columns(table, exact):
        width = max(map(len, cells))
        aligned.append([cell.ljust(width) if words else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def with_interval(table: pd.DataFrame, shown: Callable[[float], str] = number) -> list[str]:
    """Each row as "estimate (lower to upper)"."""
    return [
        "undefined" if math.isnan(middle) else f"{shown(middle)} ({shown(lower)} to {shown(upper)})"
        for middle, lower, upper in table[["estimate", "lower", "upper"]].to_numpy()
    ]
