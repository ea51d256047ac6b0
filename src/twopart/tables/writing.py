"""Writing files: whole or not at all, never over an input, and with text kept as text."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from twopart.errors import DataError

_read: set[Path] = set()


def note_input(path: Path) -> None:
    """Nothing that this process has read as data may be written over by it."""
    _read.add(path.resolve())


def refuse_overwrite(output: str | os.PathLike[str], *inputs: Path) -> None:
    target = Path(output).expanduser()
    for given in inputs:
        source = given.expanduser()
        linked = target.exists() and source.exists() and target.samefile(source)
        if linked or target.resolve() == source.resolve():
            raise DataError(f"Writing {output} would overwrite {given}. Choose another name.")


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    refuse_overwrite(path, *_read)
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe stops it."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    safe = table.apply(lambda c: c if c.dtype.kind in "biuf" else c.astype(object).map(_as_text))
    with write_atomically(path) as file:
        safe.rename(columns=_as_text).to_csv(file, index=False, encoding="utf-8-sig")
