"""Finding the table in a text file or a workbook: its header, its cells, its line numbers."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from twopart.errors import DataError, choices
from twopart.tables.labels import column_key, find_columns, folded

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_DELIMITERS = ";\t,|"
_HEADER_ROWS = 200

Rows = Sequence[Sequence[Any]]


def _filled(row: Sequence[Any]) -> int:
    return sum(1 for cell in row if str(cell).strip())


def _header(rows: Rows, columns: list[str] | None) -> tuple[tuple[int, int], int]:
    """How well the best header row fits, and its position.

    It is the first row that names the most wanted columns, or without any the first widest row.
    """
    wanted = {column_key(name) for name in columns or ()}
    named = [len(wanted & {column_key(cell) for cell in row}) for row in rows]
    if not any(named):
        widths = [_filled(row) for row in rows] or [0]
        return (0, min(widths[-1] or max(widths), max(widths))), widths.index(max(widths))
    position = named.index(max(named))
    return (named[position], _filled(rows[position])), position


def _cells(
    rows: Rows, lines: Sequence[int], header: Sequence[Any], places: dict[str, int], text: bool
) -> pd.DataFrame:
    width = max(k + 1 for k, name in enumerate(header) if str(name).strip())
    kept = [k for k, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    for k in kept if text else ():
        if len(rows[k]) > len(header) and _filled(rows[k][width:]):
            raise DataError(
                f"Line {lines[k]} has {len(rows[k])} cells, but the header has {len(header)}. "
                "A cell that holds the separator, such as a decimal comma, needs quotes around it."
            )
    return pd.DataFrame(
        {
            name: [rows[k][at] if at < len(rows[k]) else "" for k in kept]
            for name, at in places.items()
        },
        index=pd.Index([lines[k] for k in kept], name="line"),
        dtype=object,
    )


def _split(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _rectangle(text: str, delimiter: str, skipped: int, width: int) -> pa.Table:
    names = [str(k) for k in range(width)]
    return pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def read_text(
    path: Path, columns: list[str] | None, optional: Iterable[str]
) -> tuple[pd.DataFrame, str]:
    """The wanted columns' cells, and the file's delimiter."""
    raw = path.read_bytes()
    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
    text = raw.decode(found["encoding"] or "utf-8")
    start = text[:2_000_000]
    heads = {each: list(islice(_split(start, each), _HEADER_ROWS)) for each in _DELIMITERS}
    fits = {each: _header(rows, columns) for each, rows in heads.items()}
    delimiter = max(_DELIMITERS, key=lambda each: fits[each][0])
    (_, filled), position = fits[delimiter]
    if not filled:
        raise DataError(f"{path.name} is empty. It needs a header row and rows of data.")
    header = heads[delimiter][position]
    places = find_columns(header, columns, optional)
    reader = _split(text, delimiter)
    next(islice(reader, position, None))
    skipped = reader.line_num
    if len(text) > 100_000 and f'{delimiter} "' not in start:
        try:
            table = _rectangle(text.rstrip("\r\n"), delimiter, skipped, len(header))
        except pa.ArrowInvalid:
            pass  # ragged rows, which the slower reader below sorts out
        else:
            cells = table.to_pandas()
            cells.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line")
            cells = cells[(cells != "").any(axis=1)].iloc[:, list(places.values())]
            return cells.set_axis(list(places), axis=1), delimiter
    rows, lines, odd_quotes = [], [], text.count('"') % 2
    for row in reader:
        if reader.line_num > skipped + 1 and odd_quotes:
            raise DataError(f"Line {skipped + 1} opens a quote that is never closed.")
        rows.append(row)
        lines.append(skipped := reader.line_num)
    return _cells(rows, lines, header, places, text=True), delimiter


def _sheet_rows(book: Any, name: str, has_merges: bool) -> Rows:
    """A cell merged down a column, as a block's label often is, belongs to each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or () if has_merges else ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def read_workbook(
    path: Path, columns: list[str] | None, optional: Iterable[str], sheet: str | int | None
) -> pd.DataFrame:
    """Without a sheet's name or number (from 1), the one sheet that has the wanted columns."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    names = book.sheet_names
    if sheet is not None:
        by_number = {str(k): name for k, name in enumerate(names, 1)}
        chosen = (by_number | {folded(name): name for name in names}).get(folded(sheet))
        if chosen is None:
            raise DataError(f"{path.name} has no sheet {sheet!r}. {choices(sheet, names)}")
        names = [chosen]
    sheets = {name: _sheet_rows(book, name, path.suffix.lower() != ".ods") for name in names}
    fits = {name: _header(rows[:_HEADER_ROWS], columns) for name, rows in sheets.items()}
    best = max(names, key=lambda name: fits[name][0])
    (named, filled), position = fits[best]
    if not filled:
        raise DataError(f"{path.name} is empty. It needs a header row and rows of data.")
    rows = sheets[best]
    places = find_columns(rows[position], columns, optional)
    if len(rivals := [name for name in names if named and fits[name][0][0] == named]) > 1:
        raise DataError(
            f"Several sheets of {path.name} have these columns: {', '.join(rivals)}. "
            "Choose one with --sheet (sheet= in Python)."
        )
    lines = range(position + 2, len(rows) + 1)
    return _cells(rows[position + 1 :], lines, rows[position], places, text=False)
