"""The one reader behind every command and every call that takes data."""

import csv
import os
import sys
import weakref
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa

from twopart.errors import DataError, TwopartError, quietly, warn
from twopart.tables.blanks import refuse_unexplained_blanks, with_zeros
from twopart.tables.columns import typed
from twopart.tables.delimited import read_text
from twopart.tables.frames import (
    STATISTICS_READERS,
    only_scalars,
    read_frame,
    read_parquet,
    read_statistics_file,
)
from twopart.tables.grids import Wanted
from twopart.tables.labels import label
from twopart.tables.margins import without_margins
from twopart.tables.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BINARY_STARTS = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_DAMAGE = ValueError, KeyError, csv.Error, pa.ArrowException, zipfile.BadZipFile, ParseError
_origins: dict[int, tuple[Path, ...]] = {}  # of the frames from `read_table` that still exist


@dataclass(frozen=True)
class Source:
    """A frame or a file, with the user's word on how to read it."""

    data: Any
    sheet: str | int | None = None
    encoding: str | None = None
    blanks: str | None = None  # what a blank outcome is: "zero", or to "drop" as missing
    paths: tuple[Path, ...] = ()  # the file that the data are in, or came from
    margins: bool = True  # whether it may have rows of units or of totals

    @classmethod
    def of(
        cls,
        data: Any,
        sheet: str | int | None = None,
        encoding: str | None = None,
        blanks: str | None = None,
    ) -> "Source":
        """It can be read again later: a pipe is drained now, and a path is made absolute."""
        if isinstance(data, Source):
            return data
        if blanks not in (None, "zero", "drop"):
            raise DataError(f"blanks is 'zero' or 'drop', and not {blanks!r}.")
        paths = _origins.get(id(data), ())
        if isinstance(data, str | os.PathLike):
            try:
                data = _located(Path(data))
            except (OSError, RuntimeError, ValueError) as error:
                raise DataError(f"Cannot read {data}: {error}.") from None
            paths = (data,) if isinstance(data, Path) else ()
        elif isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)
        return cls(data, sheet, encoding, blanks, paths)

    @classmethod
    def of_rows(cls, frame: pd.DataFrame) -> "Source":
        """For rows that have been read once already, every one of which is data."""
        return cls(frame, margins=False)

    @property
    def is_file(self) -> bool:
        return isinstance(self.data, Path | bytes)

    def without_question(self) -> "Source":
        """For an outcome that cannot be zero, or whose blanks were asked about already."""
        return replace(self, blanks=self.blanks or "drop")

    def _cells(self, wanted: Wanted, numbers: list[str]) -> tuple[pd.DataFrame, str | None]:
        """The cells as they are stored, and a text file's delimiter."""
        if not self.is_file:
            return read_frame(self.data, wanted), None
        piped = isinstance(self.data, bytes)
        name, kind = ("The input", "") if piped else (self.data.name, self.data.suffix.lower())
        if self.sheet is not None and kind not in _WORKBOOKS:
            raise DataError(f"{name} is not a workbook, so it has no sheet {self.sheet!r}.")
        try:
            if not piped:
                self.data.stat()  # every kind of file is missing in the same words
                if kind in (".parquet", ".pq") or self.data.is_dir():
                    return read_parquet(self.data, wanted), None
                if kind in STATISTICS_READERS:
                    return read_statistics_file(self.data, wanted, numbers), None
            raw = self.data if piped else self.data.read_bytes()
            if kind in _WORKBOOKS:
                return read_workbook(name, raw, wanted, self.sheet), None
            if raw.startswith(_BINARY_STARTS):
                raise DataError(
                    f"{name} is not text. Unpack it if it is compressed, or give it as a file "
                    "whose name ends in .xlsx, .ods or .parquet."
                )
            return read_text(name, raw, wanted, self.encoding)
        except TwopartError:
            raise
        except OSError as error:
            raise DataError(f"Cannot read {self.data}: {error.strerror or error}.") from None
        except _DAMAGE as error:
            raise DataError(
                f"{name} is damaged, or is not the kind of file that its name says ({error}). "
                "Save it again as CSV, Excel, ODS or Parquet."
            ) from None

    def column_names(self) -> list[str]:
        return [name for name in self._cells(Wanted(None, []), [])[0] if isinstance(name, str)]

    def read(
        self,
        columns: Iterable[str] | None = None,
        *,
        optional: Iterable[str] = (),
        roles: Mapping[str, str | None] | None = None,
        outcomes: Iterable[str] = (),
    ) -> tuple[pd.DataFrame, list[str]]:
        """The columns, spelled as they were asked for, and notes on what was done to the rows.

        `roles` are as in `typed`.
        """
        roles = dict(roles or {})
        wanted = Wanted(None if columns is None else list(dict.fromkeys(columns)), list(optional))
        cells, delimiter = self._cells(
            wanted, [n for n in roles if roles[n] in ("number", "bounded")]
        )
        cells = only_scalars(cells)
        rows, notes = without_margins(cells) if self.margins else (cells, [])
        own = [name for name in rows if isinstance(name, str)]  # the others held captions
        kept = rows if len(own) == rows.shape[1] else rows[own].set_axis(own, axis=1)
        frame = typed(kept, roles, delimiter != ";", whole_table=columns is None)
        for name in outcomes:
            if self.blanks is None:
                refuse_unexplained_blanks(name, frame[name])
            elif self.blanks == "zero":
                frame[name], said = with_zeros(name, frame[name], kept[name])
                notes += said
        for note in notes:
            warn(note)
        return frame, notes


def _located(path: Path) -> Path | bytes:
    if str(path) == "-":
        return sys.stdin.buffer.read() if sys.stdin else b""
    path = path.expanduser().absolute()
    return path.read_bytes() if path.is_fifo() else path


def read_table(
    source: Any,
    columns: Iterable[str] | None = None,
    *,
    optional: Iterable[str] = (),
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> pd.DataFrame:
    """A file or a frame as a pandas frame with just `columns`, spelled as they were asked for.

    `numbers` and `labels` name the columns whose kind is known. `blanks` applies to `numbers`, or
    without any to every column of numbers. A file's rows are indexed by their line numbers.
    Without `columns`, cells such as <0.05 are kept, for a model to take as censored.
    """
    given, numbers = Source.of(source, sheet, encoding, blanks), [label(n) for n in numbers]
    roles = dict.fromkeys(map(label, labels), "label") | dict.fromkeys(numbers, "number")
    names = None if columns is None else list(map(label, columns))
    options: dict[str, Any] = {"optional": list(optional), "roles": roles}
    if blanks and not numbers:
        with quietly():
            numbers = list(given.read(names, **options)[0].select_dtypes("number"))
    frame = given.read(names, outcomes=numbers if blanks else (), **options)[0]
    frame = frame.dropna(subset=numbers) if blanks == "drop" else frame
    if given.paths:
        _origins[id(frame)] = given.paths
        weakref.finalize(frame, _origins.pop, id(frame), None)
    return frame
