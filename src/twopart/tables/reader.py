"""The one reader behind every command and every call that takes data."""

import os
from collections.abc import Iterable
from typing import Any

import pandas as pd

from twopart.errors import DataError, choices


def read_table(
    source: Any,
    columns: Iterable[str] | None = None,
    *,
    optional: Iterable[str] = (),
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
    sheet: str | int | None = None,
) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        frame = pd.read_csv(source)
        frame.index = pd.RangeIndex(2, len(frame) + 2, name="line")
    else:
        frame = pd.DataFrame(source)
    if columns is not None:
        wanted = list(dict.fromkeys([*columns, *(name for name in optional if name in frame)]))
        for name in wanted:
            if name not in frame:
                raise DataError(f"There is no column {name!r}. {choices(name, frame.columns)}")
        frame = frame[wanted]
    for name in numbers:
        if name in frame and not pd.api.types.is_numeric_dtype(frame[name]):
            raise DataError(f"Column {name!r} must hold numbers.")
    return frame


def row_label(frame: pd.DataFrame | pd.Series, position: int) -> str:
    """How a message names a row: by its line in a file, or by its label in a frame."""
    return f"{'line' if frame.index.name == 'line' else 'row'} {frame.index[position]}"
