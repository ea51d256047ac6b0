"""Finding the table in a grid of cells, from a text file or a sheet: its header and its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from twopart.errors import DataError
from twopart.tables.labels import column_key, find_columns

HEADER_ROWS = 200
_CAPTION_COLUMNS = 6

Grid = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Wanted:
    """The columns to read. With no `columns`, every one that has a name."""

    columns: list[str] | None
    optional: list[str]

    def places(self, header: Sequence[Any]) -> dict[str, int]:
        return find_columns(header, self.columns, self.optional)

    def places_and_captions(self, header: Sequence[Any]) -> dict[str | int, int]:
        """Also the leading columns, named by their positions: a row's caption stands there."""
        places = self.places(header)
        first = next((k for k, name in enumerate(header) if str(name).strip()), 0)
        leading = range(max(first - 1, 0), min(first + _CAPTION_COLUMNS, len(header)))
        return {**places, **{k: k for k in leading if k not in places.values()}}  # type: ignore[dict-item]


class Header(NamedTuple):
    named: int  # how many of the wanted columns it names
    width: int  # how many cells it and the rows under it fill
    position: int

    @property
    def fit(self) -> tuple[int, int]:
        return self.named, self.width


def filled(row: Iterable[Any]) -> int:
    return sum(1 for cell in row if str(cell).strip())


def find_header(rows: Grid, columns: list[str] | None) -> Header:
    """The first row that names the most wanted columns, or without any the first widest row."""
    wanted = {column_key(name) for name in columns or ()}
    named = [len(wanted & {column_key(cell) for cell in row}) if wanted else 0 for row in rows]
    if any(named):
        position = named.index(max(named))
        return Header(named[position], filled(rows[position]), position)
    widths = [filled(row) for row in rows] or [0]
    position = widths.index(max(widths))
    # A column of row names has no heading, so the header can be one cell short of the widest row.
    if position and widths[position - 1] == max(widths) - 1 and _is_heading(rows[position - 1]):
        position -= not _is_heading(rows[position])
    return Header(0, widths[-1] or max(widths), position)


def _is_heading(row: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and cell.strip()[:1] not in set("0123456789") for cell in row)


def refuse_empty(name: str, header: Header) -> None:
    if not header.width:
        raise DataError(f"{name} is empty. It needs a header row and rows of data.")


def grid_cells(rows: Grid, lines: Sequence[int], places: dict[str | int, int]) -> pd.DataFrame:
    """The cells at these places, indexed by line, without the rows that are wholly empty."""
    kept = [k for k, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    if kept and len(places) == 1:  # in a table of one column, an empty row is a blank cell
        kept = list(range(1 + max(k for k, row in enumerate(rows) if row)))
    columns = {
        name: [rows[k][at] if at < len(rows[k]) else "" for k in kept]
        for name, at in places.items()
    }
    return pd.DataFrame(columns, pd.Index([lines[k] for k in kept], name="line"), dtype=object)
