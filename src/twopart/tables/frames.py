"""Reading typed tables: data frames, Parquet, and the files of Stata, SPSS and SAS."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from twopart import limits
from twopart.errors import DataError, LimitError
from twopart.tables.grids import Wanted
from twopart.tables.labels import label

STATISTICS_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def _refuse_size(rows: int, columns: int) -> None:
    if rows > limits.ROWS or rows * columns > limits.TABLE_CELLS:
        raise LimitError(
            f"The table has {rows:,} rows in {columns} columns; the limits are {limits.ROWS:,} "
            f"rows and {limits.TABLE_CELLS:,} cells. Count rows that are alike and give weights=, "
            "or give tp.experiment a lazy frame."
        )


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Whole numbers with a gap stay whole: as floats, long ids would run together."""

    def gapped(kind: pa.DataType) -> Any:
        return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None

    return table.to_pandas(ignore_metadata=True, types_mapper=gapped)


def in_memory(frame: Any) -> pd.DataFrame:
    """A narwhals frame as a pandas one, without any index of its own."""
    eager = frame.collect() if hasattr(frame, "collect") else frame
    return from_arrow(eager.to_arrow().select(eager.columns))


def narwhals_frame(source: Any) -> Any:
    """The source as a narwhals frame, eager or lazy, or None if it is no such thing."""
    import narwhals as nw

    frame = nw.from_native(source, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def selected(frame: Any, places: Mapping[str, int]) -> Any:
    """The columns at these places of a narwhals frame, as c0, c1 and so on."""
    import narwhals as nw

    names = frame.collect_schema().names()
    if frame.implementation.is_spark_like():  # Spark would take a dot for a field of a struct
        names = [f"c{k}" for k in range(len(names))]
        frame = nw.from_native(frame.to_native().toDF(*names))
    return frame.select(nw.col(names[at]).alias(f"c{k}") for k, at in enumerate(places.values()))


def _from_other_frame(source: Any, wanted: Wanted) -> pd.DataFrame:
    import narwhals as nw

    if (frame := narwhals_frame(source)) is None:
        raise DataError(f"The data must be a data frame or a path, not {type(source).__name__}.")
    places = wanted.places(frame.collect_schema().names())
    frame = selected(frame, places)
    # Only an Enum's categories have an order of their own.
    unordered = [name for name, kind in frame.collect_schema().items() if kind == nw.Categorical]
    frame = frame.with_columns(nw.col(*unordered).cast(nw.String)) if unordered else frame
    if isinstance(frame, nw.LazyFrame):
        _refuse_size(frame.select(nw.len()).collect().item(), len(places))
    return in_memory(frame).set_axis(list(places), axis=1)


def only_scalars(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the caption columns that hold lists or the like. A wanted one is refused."""
    for name, kind in frame.dtypes.items():
        firsts = frame[name].iloc[:20] if kind.kind in "Oc" else ()
        if any(isinstance(cell, complex) or pd.api.types.is_list_like(cell) for cell in firsts):
            if isinstance(name, str):
                raise DataError(f"Column {name!r} must hold one real number or label in each row.")
            frame = frame.drop(columns=name)
    return frame


def read_frame(source: Any, wanted: Wanted) -> pd.DataFrame:
    if isinstance(source, Mapping | list):
        try:
            source = pd.DataFrame(source, dtype=object if _has_long_ids(source) else None)
        except (TypeError, ValueError) as error:
            raise DataError(f"Give each column as a list, all of one length: {error}.") from None
    if not isinstance(source, pd.DataFrame):
        return _from_other_frame(source, wanted)
    kinds, places = source.dtypes.tolist(), wanted.places_and_captions(source.columns.tolist())
    places = {n: at for n, at in places.items() if isinstance(n, str) or kinds[at].kind == "O"}
    return source.take(list(places.values()), axis=1).set_axis(list(places), axis=1)


def _has_long_ids(source: Any) -> bool:
    """pandas would round these to floats, beside a None."""
    columns = source.values() if isinstance(source, Mapping) else ()
    return any(
        isinstance(cell, int) and abs(cell) > limits.COUNT
        for column in columns
        if isinstance(column, list)
        for cell in column[:100]
    )


def read_parquet(path: Path, wanted: Wanted) -> pd.DataFrame:
    """One file, or a folder of them whose subfolders may be named like `year=2024`."""
    import pyarrow.dataset

    files = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    if not files.files:
        raise DataError(f"{path} is a folder with no Parquet file in it. Name a file.")
    if path.is_dir():  # a column may be whole numbers in one file and fractions in the next
        schemas = [files.schema, *(each.physical_schema for each in files.get_fragments())]
        shared = pa.unify_schemas(schemas, promote_options="permissive")
        files = pyarrow.dataset.dataset(path, shared, format="parquet", partitioning="hive")
    names = files.schema.names
    places = wanted.places(names)
    _refuse_size(files.count_rows(), len(places))
    table = files.to_table(columns=[names[at] for at in places.values()])
    return from_arrow(table.rename_columns(list(places)))


def read_statistics_file(path: Path, wanted: Wanted, numbers: Collection[str]) -> pd.DataFrame:
    """A column whose every value has a label is a category, unless it is needed as a number."""
    import pyreadstat

    read = getattr(pyreadstat, STATISTICS_READERS[path.suffix.lower()])
    try:
        about = read(str(path), metadataonly=True)[1]
        own = {
            name: about.column_names[at] for name, at in wanted.places(about.column_names).items()
        }
        _refuse_size(about.number_rows or 0, len(own))
        table = read(str(path), usecols=list(own.values()))[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    frame = pd.DataFrame({name: table[column].infer_objects() for name, column in own.items()})
    for name, column in own.items():
        names = about.variable_value_labels.get(column, {})
        present = sorted(frame[name].dropna().unique()) if names and name not in numbers else []
        labels = [label(names[each]) for each in present if each in names]
        if present and len(set(labels)) == len(present):
            frame[name] = pd.Categorical(frame[name], present).rename_categories(labels)
    return frame
