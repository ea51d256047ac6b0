"""The one reader behind every command and every call that takes data."""

import csv
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import DataError, TwopartError
from twopart.tables.cells import TextColumn
from twopart.tables.grids import read_text, read_workbook
from twopart.tables.labels import find_columns
from twopart.tables.writing import note_input

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def _from_frame(source: Any, columns: list[str] | None, optional: list[str]) -> pd.DataFrame:
    if isinstance(source, Mapping | list):
        try:
            source = pd.DataFrame(source)
        except ValueError as error:
            raise DataError(f"Give each column as a list, all of one length: {error}.") from None
    if isinstance(source, pd.DataFrame):
        places = find_columns(source.columns.tolist(), columns, optional)
        return source.take(list(places.values()), axis=1).set_axis(list(places), axis=1)
    import narwhals as nw

    frame: Any = nw.from_native(source, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise DataError(f"The data must be a data frame or a path, not {type(source).__name__}.")
    schema = frame.collect_schema()
    names = schema.names()
    chosen = {name: names[at] for name, at in find_columns(names, columns, optional).items()}
    # Only an Enum's categories have an order of their own.
    frame = frame.select(
        (nw.col(own).cast(nw.String) if schema[own] == nw.Categorical else nw.col(own)).alias(name)
        for name, own in chosen.items()
    )
    return (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_pandas()


def _from_file(
    path: Path, columns: list[str] | None, optional: list[str], sheet: str | int | None
) -> tuple[pd.DataFrame, str | None]:
    import pyarrow.parquet
    from python_calamine import CalamineError

    note_input(path)
    kind = path.suffix.lower()
    if sheet is not None and kind not in _WORKBOOKS:
        raise DataError(f"{path.name} is not a workbook, so it has no sheet {sheet!r}.")
    try:
        if kind in _WORKBOOKS:
            return read_workbook(path, columns, optional, sheet), None
        if kind in (".parquet", ".pq"):
            names = pyarrow.parquet.read_schema(path).names
            places = find_columns(names, columns, optional)
            table = pyarrow.parquet.read_table(path, columns=[names[k] for k in places.values()])
            return table.rename_columns(list(places)).to_pandas(ignore_metadata=True), None
        return read_text(path, columns, optional)
    except TwopartError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, csv.Error, CalamineError) as error:
        raise DataError(
            f"{path.name} is damaged, or is not CSV (UTF-8, UTF-16 or Windows-1252), Excel, ODS "
            f"or Parquet as its name says ({error}). Save it again in one of those formats."
        ) from None


def read_table(
    source: Any,
    columns: Iterable[str] | None = None,
    *,
    optional: Iterable[str] = (),
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """A file or a frame as a pandas frame with just `columns`, spelled as they were asked for.

    `numbers` and `labels` name the columns whose kind is known. A file's rows are indexed by
    their line numbers.
    """
    wanted = None if columns is None else list(dict.fromkeys(columns))
    if isinstance(source, str | os.PathLike):
        frame, delimiter = _from_file(Path(source).expanduser(), wanted, list(optional), sheet)
    else:
        frame, delimiter = _from_frame(source, wanted, list(optional)), None
    roles = dict.fromkeys(labels, "label") | dict.fromkeys(numbers, "number")
    texts = {}
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and roles.get(name) != "number":
            continue
        if dtype.kind in "biuf" and not isinstance(dtype, np.dtype):
            gaps = frame[name].hasnans
            frame[name] = frame[name].to_numpy(float if gaps else dtype.numpy_dtype)
        elif dtype.kind in "mM" and roles.get(name) != "label" and wanted is not None:
            raise DataError(
                f"Column {name!r} holds dates or times. Turn them into numbers, such as days "
                f"since the start, or write C({name}) to use them as categories."
            )
        elif dtype.kind not in "biuf":
            cells = frame[name]
            if not pd.api.types.is_string_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
                cells = cells.astype("string" if dtype.kind in "mM" else object)
            texts[name] = TextColumn(name, cells)
    marks = {mark for column in texts.values() for mark in column.decimal_marks}
    for name, column in texts.items():
        frame[name] = column.read(roles.get(name), marks, point_is_decimal=delimiter != ";")
    return frame
