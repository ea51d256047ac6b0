"""How categories, rows and columns are named, ordered and matched."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import DataError, ModelError, choices

MIDNIGHT = " 00:00:00"  # a date is written with it or without, depending on its neighbours


def label(value: Any) -> str:
    """A category's text. 2, 2.0 and "2" are one category, however a file stored it."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e17:
        return str(int(value))
    return str(value)


def folded(name: object) -> str:
    """What is left of a name when case and spacing do not count."""
    plain = unicodedata.normalize("NFKC", label(name)).replace("\ufeff", "")
    return " ".join(plain.split()).casefold().removesuffix(MIDNIGHT)


def column_key(name: object) -> str:
    """Columns with the same key match: an underscore also counts as a space."""
    return folded(name).replace("_", " ")


def _natural(value: Any) -> list[Any]:
    pieces: list[Any] = re.split(r"(\d+(?:\.\d+)?)", label(value).casefold())
    pieces[1::2] = map(float, pieces[1::2])
    return [pieces, label(value)]


def ordered_levels(values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's code, and the values present: in a categorical's own order, or 2 before 10."""
    own_order = values.dtype.kind in "biuf" or isinstance(values.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(
        values if values.dtype.kind == "O" else values.to_numpy(), own_order
    )
    levels = found.tolist()
    if own_order:
        return codes, levels
    order = sorted(range(len(levels)), key=lambda k: _natural(levels[k]))
    return np.append(np.argsort(order), -1)[codes], [levels[k] for k in order]


def combined_levels(frame: pd.DataFrame, by: Any) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Each row's code among the combinations of these columns that occur, in order."""
    codes = np.zeros(len(frame), dtype=np.int64)
    levels: list[tuple[Any, ...]] = [()]
    for name in by:
        own, values = ordered_levels(frame[name])
        codes, cells = pd.factorize(codes * len(values) + own, sort=True)
        levels = [(*levels[k // len(values)], values[k % len(values)]) for k in cells.tolist()]
    return codes, levels


def row_label(frame: pd.DataFrame | pd.Series, position: int) -> str:
    """How a message names a row: by its line in a file, or by its label in a frame."""
    return f"{'line' if frame.index.name == 'line' else 'row'} {frame.index[position]}"


def find_columns(
    header: Sequence[Any], columns: Iterable[str] | None, optional: Iterable[str]
) -> dict[str, int]:
    """The position of each wanted column. An exact name wins over one in another case."""
    names = [label(name) for name in header]
    if columns is None:
        columns = [name.strip() for name in names if name.strip()]
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        loose.setdefault(column_key(name), []).append(position)
    required, found = list(columns), {}
    for name in [*required, *optional]:
        near = loose.get(column_key(name), [])
        places = [k for k in near if names[k].strip() == name] or near
        if len(places) > 1:
            raise DataError(
                f"Columns {places[0] + 1} and {places[1] + 1} are both named {name!r}. "
                "Rename or remove one."
            )
        if places:
            found[name] = places[0]
        elif name in required:
            known = [each.strip() for each in names if each.strip()]
            longer = [each for each in known if name in re.split(r"[^\w.]+", each)]
            hint = f" In a formula, write `{longer[0]}` with its backticks." if longer else ""
            raise DataError(f"There is no column {name!r}. {choices(name, known, 30)}{hint}")
    return found


def matching(names: Sequence[str], wanted: str) -> list[int]:
    """The positions of a label. Only if none is exact do case and spacing not count."""
    exact = [k for k, name in enumerate(names) if name == wanted]
    return exact or [k for k, name in enumerate(names) if folded(name) == folded(wanted)]


def find_level(values: pd.Series, wanted: Any, role: str) -> Any:
    """The value that a user means, who may have typed 1, "1" or "true"."""
    levels = ordered_levels(values)[1]
    found = [each for each in levels if each == wanted]
    found = found or [levels[k] for k in matching(list(map(label, levels)), label(wanted))]
    if not found:
        known = choices(wanted, map(label, levels), 40)
        raise ModelError(f"The {role} {wanted!r} is not a value of {values.name!r}. {known}")
    return found[0]
