"""Reading a table from a sheet of an Excel or OpenDocument workbook."""

import io
from dataclasses import dataclass
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported

from twopart.errors import DataError, choices
from twopart.tables.grids import (
    HEADER_ROWS,
    Grid,
    Header,
    Wanted,
    find_header,
    grid_cells,
    refuse_empty,
)
from twopart.tables.labels import folded
from twopart.tables.sheet_marks import Marks, sheet_marks


@dataclass(frozen=True)
class _Sheet:
    rows: list[list[Any]]
    header: Header
    first_row: int  # of data: a header that is merged down takes several rows


def _sheet(book: Any, name: str, columns: list[str] | None) -> _Sheet:
    sheet = book.get_sheet_by_name(name)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    try:
        merges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        merges = []
    downward = [(top, bottom, left) for (top, left), (bottom, _) in merges if top < bottom]
    # A cell merged down a column, as a block's label often is, belongs to each of its rows.
    for top, bottom, column in downward:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    header = find_header(rows[:HEADER_ROWS], columns)
    ends = [bottom for top, bottom, _ in downward if top <= header.position <= bottom]
    return _Sheet(rows, header, 1 + min(ends, default=header.position))


def _chosen(name: str, sheet: str | int, names: list[str]) -> str:
    by_number = {str(k): each for k, each in enumerate(names, 1)}
    chosen = (by_number | {folded(each): each for each in names}).get(folded(sheet))
    if chosen is None:
        raise DataError(f"{name} has no sheet {sheet!r}. {choices(sheet, names)}")
    return chosen


def _refuse_unworked(name: str, rows: Grid, formulas: list[int], column: int) -> None:
    """Placeholders are blank, or else all zero. Rows that hold nothing else are not in `rows`."""
    results = {row: rows[row][column] if row < len(rows) else "" for row in sorted(formulas)}
    blank = [row for row, result in results.items() if result == ""]
    if blank or (results and not any(results.values())):
        raise DataError(
            f"Column {name!r} has a formula with no stored result in line "
            f"{min(blank or results) + 1}. Open the workbook in Excel or LibreOffice, make it "
            "recalculate, and save it again."
        )


def _as_shown(cells: pd.Series, column: int, marks: Marks) -> list[Any]:
    """The cells as CSV would have them, wherever their bare values would mislead."""
    values = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
    amounts = [k for k, value in enumerate(values) if isinstance(value, int | float) and value]
    percentages = [k for k in amounts if (cells.index[k] - 1, column) in marks.percentages]
    for k in percentages if len(percentages) < len(amounts) else ():
        values[k] = f"{100 * values[k]:.15g}%"
    return values


def read_workbook(name: str, raw: bytes, wanted: Wanted, sheet: str | int | None) -> pd.DataFrame:
    """Without a sheet's name or number (from 1), the one sheet that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names if sheet is None else [_chosen(name, sheet, book.sheet_names)]
        sheets = {each: _sheet(book, each, wanted.columns) for each in names}
    except CalamineError as error:
        raise ValueError(error) from None
    best = max(names, key=lambda each: sheets[each].header.fit)
    rows, header, first = sheets[best].rows, sheets[best].header, sheets[best].first_row
    refuse_empty(name, header)
    places = wanted.places_and_captions(rows[header.position])
    rivals = [each for each in names if sheets[each].header.named == header.named > 0]
    if len(rivals) > 1:
        raise DataError(
            f"Several sheets of {name} have these columns: {', '.join(rivals)}. "
            "Choose one with --sheet (sheet= in Python)."
        )
    marks = sheet_marks(raw, best)
    own = wanted.places(rows[header.position])
    for column, place in own.items():
        _refuse_unworked(
            column, rows, [r for r, c in marks.unworked if c == place and r >= first], place
        )
    cells = grid_cells(rows[first:], range(first + 1, len(rows) + 1), places)
    for column, place in own.items():
        cells[column] = pd.Series(_as_shown(cells[column], place, marks), cells.index, object)
    return cells
