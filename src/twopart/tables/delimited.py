"""Reading CSV and its relatives. A large, regular file takes a faster way to the same cells."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from twopart.errors import DataError
from twopart.tables.encodings import UNREADABLE, decoded
from twopart.tables.grids import (
    HEADER_ROWS,
    Grid,
    Header,
    Wanted,
    filled,
    find_header,
    grid_cells,
    refuse_empty,
)

FAST_CHARACTERS = 100_000
_DELIMITERS = ";\t,|"
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


def _unreadable(name: str, line: int, guess: str) -> DataError:
    return DataError(
        f"Line {line} of {name} is not UTF-8, and the file's encoding is unclear: it may be "
        f'{guess}. Save it as "CSV UTF-8", or give encoding= (--encoding), such as cp1252 for '
        "Western Windows, cp1250, cp1251 or mac_roman."
    )


def _split(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _first_rows(text: str, delimiter: str) -> Grid:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # under the wrong delimiter, a quote can run on for ever
        rows.extend(islice(_split(text, delimiter), HEADER_ROWS))
    return rows


def _is_spaced(rows: Grid) -> bool:
    """Whether rows that were split at spaces make a table. Labels and titles hold spaces too."""
    widths = {len(row) for row in rows[1:]} - {0}
    regular = len(widths) == 1 and filled(rows[0]) > 1 and min(widths) - len(rows[0]) in (0, 1)
    return regular and any(_NUMBER.fullmatch(cell) for row in rows[1:] for cell in row)


def _layout(text: str, columns: list[str] | None) -> tuple[str, Header]:
    """The delimiter under which the best header appears, and that header."""
    heads = {each: _first_rows(text, each) for each in _DELIMITERS}
    headers = {each: find_header(rows, columns) for each, rows in heads.items()}
    best = max(_DELIMITERS, key=lambda each: headers[each].fit)
    if headers[best].named or any(len(row) > 1 for row in heads[best][:1]):
        return best, headers[best]
    rows = _first_rows(text, " ")
    spaced = find_header(rows, columns)
    if (spaced.named and headers[best].width <= 1) or _is_spaced(rows):
        return " ", spaced
    return best, headers[best]


def _regular_rows(
    text: str, delimiter: str, skipped: int, width: int, places: dict[str | int, int]
) -> pd.DataFrame | None:
    """The cells by Arrow's reader, or None unless every line is one row of the header's width."""
    if delimiter == " " or f'{delimiter} "' in text or '\n "' in text or len(places) == 1:
        return None
    body, names = text.rstrip("\r\n"), [str(k) for k in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if skipped + len(table) != 1 + (body.count("\n") or body.count("\r")):
        return None  # some quote spans lines, rightly or not
    empty = np.ones(len(table), dtype=bool)
    for column in table.columns:
        if empty.any():
            empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
    cells = table.select(list(places.values())).to_pandas().set_axis(list(places), axis=1)
    cells.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line")
    return cells[~empty]


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether the lines of one record are really rows, which a stray quote has run together."""
    with suppress(csv.Error):
        first, second = (line.split(delimiter) for line in lines[:2])
        under_numbers = [b for a, b in zip(first, second, strict=False) if _NUMBER.fullmatch(a)]
        given = [cell for cell in under_numbers if cell.strip() not in ("", "NA")]
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
        alike = bool(given) and all(map(_NUMBER.fullmatch, given))
        return len(first) >= width == len(second) and alike
    return True


def _any_rows(
    text: str, delimiter: str, skipped: int, width: int
) -> tuple[list[list[str]], list[int]]:
    """The rows under the header, and the line on which each begins."""
    source = io.StringIO(text, newline="").readlines()
    reader = csv.reader(source[skipped:], delimiter=delimiter, skipinitialspace=True)
    rows, starts, end = [], [], skipped
    with suppress(csv.Error):  # a cell that outgrows the reader's limit
        for row in reader:
            start, end = end, skipped + reader.line_num
            if end > start + 1 and _swallows_rows(source[start:end], delimiter, width):
                end = start
                break
            rows.append(row)
            starts.append(start + 1)
    if end < len(source):
        raise DataError(
            f"Line {end + 1} opens a quote that is not closed on that line, and so takes in the "
            "rows below it. Close the quote, or delete the mark."
        )
    return rows, starts


def _has_row_names(rows: Grid, width: int, first_line: str, delimiter: str) -> bool:
    """R's write.table starts each row with its name, and gives that column no heading."""
    rows = [row for row in rows if row]
    if not rows or any(len(row) != width + 1 for row in rows) or not any(r[-1] for r in rows):
        return False
    names = [row[0] for row in rows]
    if first_line.lstrip().startswith('"'):
        return len(set(names)) == len(names)
    # Without quotes, an extra comma is more likely to be a decimal one.
    numbered = delimiter != "," and all(name.isdecimal() for name in names)
    return numbered and all(int(a) < int(b) for a, b in pairwise(names))


def _irregular_rows(
    text: str, delimiter: str, skipped: int, header: list[str], wanted: Wanted
) -> pd.DataFrame:
    rows, lines = _any_rows(text, delimiter, skipped, len(header))
    first_line = next(islice(io.StringIO(text, newline=""), skipped, None), "")
    if _has_row_names(rows, len(header), first_line, delimiter):
        header = ["", *header]
    named = max(k + 1 for k, name in enumerate(header) if name.strip())
    for row, line in zip(rows, lines, strict=True):
        too_many = len(row) > len(header) and filled(row[named:])
        # Spaces leave no trace of a blank cell, so the cells after it would move left.
        if too_many or (delimiter == " " and filled(row) and len(row) < named):
            raise DataError(
                f"Line {line} has {len(row)} cells, but the header has {len(header)}. "
                "A cell that holds the separator, such as a decimal comma, needs quotes around it."
            )
    return grid_cells(rows, lines, wanted.places_and_captions(header))


def _with_bare_na_missing(text: str, delimiter: str, header: list[str]) -> str:
    """R quotes every heading and label, and writes a missing label as NA with no quotes."""
    quoted_header = delimiter.join(f'"{name}"' for name in header)
    before, found, rows = text.partition(quoted_header)
    if not found or '"' not in rows[:10_000] or "NA" not in rows:
        return text
    edge = rf"[^{re.escape(delimiter)}\r\n]"
    return before + found + re.sub(rf"NA(?<!{edge}NA)(?!{edge})", "#N/A", rows)


def read_text(
    name: str, raw: bytes, wanted: Wanted, encoding: str | None
) -> tuple[pd.DataFrame, str]:
    """The wanted columns' cells, and the file's delimiter."""
    text, guess = decoded(raw, encoding)
    start = text[:2_000_000]
    delimiter, found = _layout(start, wanted.columns)
    refuse_empty(name, found)
    reader = _split(start, delimiter)
    header, skipped = next(islice(reader, found.position, None)), reader.line_num
    unmatched = wanted.columns is None or found.named < len(wanted.columns)
    if guess and unmatched and UNREADABLE in "".join(header):
        raise _unreadable(name, skipped, guess)
    text = _with_bare_na_missing(text, delimiter, header)
    places, cells = wanted.places_and_captions(header), None
    if len(text) > FAST_CHARACTERS:
        cells = _regular_rows(text, delimiter, skipped, len(header), places)
    if cells is None:
        cells = _irregular_rows(text, delimiter, skipped, header, wanted)
    for column in wanted.places(header) if guess else ():
        if (garbled := cells[column].str.contains(UNREADABLE)).any():
            raise _unreadable(name, garbled.idxmax(), str(guess))
    return cells, delimiter
