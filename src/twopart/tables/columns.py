"""Giving each column a plain type: numbers, truth values, labels or a pandas categorical."""

import datetime
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from twopart import limits
from twopart.errors import DataError
from twopart.tables.bounds import with_signs
from twopart.tables.cells import LOST_DIGITS, TextColumn
from twopart.tables.labels import row_label

IN_PERCENT = "in percent"  # a key of `attrs`: the bounded column had percent signs
_MEASURED = "number", "bounded"
_DATE_TYPES = datetime.date, datetime.time, datetime.timedelta, pd.Period


def _whole_with_gaps(values: pd.Series, role: str | None) -> np.ndarray:
    """Floats, unless they would round ids."""
    floats = values.to_numpy(float, na_value=np.nan)
    ids = role == "label" and values.dtype.kind in "iu" and (np.abs(floats) >= limits.COUNT).any()
    return values.astype(object).where(values.notna(), None).to_numpy() if ids else floats


def _tidy_categories(values: pd.Series) -> pd.Categorical | None:
    """Categories of text lose their outer spaces and their missing marks, and keep their order."""
    given = values.cat.categories
    if given.inferred_type != "string":
        return None
    names = given.to_series()
    missing = pd.isna(TextColumn(str(values.name), names).labels(case_is_meant=True))
    places, tidy = pd.factorize(names.str.strip().mask(missing))
    if tidy.equals(given):
        return None
    return pd.Categorical.from_codes(np.append(places, -1)[values.cat.codes], tidy)


def _plain(values: pd.Series, role: str | None) -> pd.Series | np.ndarray | None:
    """The column without pandas' or Arrow's special storage, or None if it has none."""
    kind = values.dtype
    if isinstance(kind, pd.SparseDtype):
        return values.sparse.to_dense()
    if isinstance(kind, pd.CategoricalDtype):
        return values.astype(object) if role in _MEASURED else _tidy_categories(values)
    if isinstance(kind, np.dtype | pd.StringDtype):
        return None
    if isinstance(kind, pd.ArrowDtype) and not pa.types.is_integer(kind.pyarrow_dtype):
        return pa.array(values).to_pandas().set_axis(values.index)
    if kind.kind in "biuf":
        return (
            _whole_with_gaps(values, role) if values.hasnans else values.to_numpy(kind.numpy_dtype)
        )
    return None if kind.kind in "mM" else values.astype(object)


def _holds_dates(values: pd.Series, text: TextColumn | None) -> bool:
    if text is None:
        return values.dtype.kind in "mM"
    first = values.iloc[:20].dropna()
    return any(isinstance(cell, _DATE_TYPES) for cell in first) or text.holds_dates


def _refuse_rounded_ids(name: str, values: pd.Series) -> None:
    if values.dtype.kind == "f" and (long := (values.abs() > limits.COUNT).to_numpy()).any():
        raise DataError(
            f"Column {name!r} has {values.iloc[long.argmax()]:g} in "
            f"{row_label(values, int(long.argmax()))}{LOST_DIGITS}"
        )


def typed(
    cells: pd.DataFrame,
    roles: Mapping[str, str | None],
    point_is_decimal: bool,
    whole_table: bool,
) -> pd.DataFrame:
    """A role is "number", "label", "either" (dates are then labels, durations days) or unknown.

    A "bounded" number may also be a cell such as <0.05. In a `whole_table`, most of whose columns
    may never be used, one of unknown role may hold those too, or dates.
    """
    frame, texts = cells.copy(deep=False), {}
    for name, kind in cells.dtypes.items():
        role = roles.get(name)
        if isinstance(kind, np.dtype) and kind.kind in ("biu" if role == "label" else "biuf"):
            continue
        if (plain := _plain(frame[name], role)) is not None:
            frame[name] = plain
        values = frame[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            continue
        if role == "either" and values.dtype.kind == "m":
            frame[name] = values / pd.Timedelta(days=1)
            continue
        text = None if values.dtype.kind in "biufmM" else TextColumn(name, values)
        if role != "label" and not whole_table and _holds_dates(values, text):
            if role != "either":
                raise DataError(
                    f"Column {name!r} holds dates or times. Turn them into numbers, such as days "
                    f"since the start, or write C({name}) to use them as categories."
                )
            frame[name] = pd.Categorical(TextColumn(name, values.astype("string")).labels())
        elif values.dtype.kind in "mM":
            texts[name] = TextColumn(name, values.astype("string"))
        elif text:
            texts[name] = text
        elif role == "label":
            _refuse_rounded_ids(name, values)
    signs = {}
    for name, column in texts.items():
        unknown = whole_table and roles.get(name) is None
        if (unknown or roles.get(name) == "bounded") and (split := column.without_signs(unknown)):
            texts[name], signs[name] = split
    marks = {mark for column in texts.values() for mark in column.decimal_marks}
    for name, column in texts.items():
        role = None if roles.get(name) == "either" else roles.get(name)
        values = column.read(role, marks, point_is_decimal)
        if name in signs:
            values = pd.Series(with_signs(values, signs[name]), frame.index, dtype=object)
        frame[name] = values
        if role == "bounded" and column.percent.any():
            frame.attrs[IN_PERCENT] = True
    return frame
