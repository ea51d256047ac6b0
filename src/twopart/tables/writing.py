"""Writing files: whole or not at all, never over an input, and with text kept as text."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from twopart.errors import DataError


def refuse_overwrite(output: str | os.PathLike[str], *inputs: Path) -> None:
    target = Path(output).expanduser()
    if target.exists() and not target.is_file():
        return  # a device or a pipe keeps nothing that could be lost
    for given in inputs:
        source = given.expanduser()
        linked = target.exists() and source.exists() and target.samefile(source)
        within = target.exists() and source.resolve() in target.resolve().parents
        if linked or within or target.resolve() == source.resolve():
            raise DataError(f"Writing {output} would overwrite {given}. Choose another name.")


@contextmanager
def _replacing(target: Path, old: os.stat_result | None) -> Iterator[BinaryIO]:
    """A draft takes the file's place once it is whole. It is never open to more readers."""
    if old and not os.access(target, os.W_OK):
        raise PermissionError("it is read-only")
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            with suppress(OSError, AttributeError):  # only root may give a file away
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def write_atomically(path: str | os.PathLike[str], inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    """`inputs` are the files that the content was worked out from. A pipe or a device is fed."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise DataError(f"{path!r} is not the path of a file.")
    try:
        target = Path(path).expanduser()
        refuse_overwrite(target, *inputs)
        old = target.stat() if target.exists() else None
        special = old and not stat.S_ISREG(old.st_mode)
        with target.open("wb") if special else _replacing(target.resolve(), old) as file:
            yield file
    except (OSError, UnicodeError) as error:
        raise DataError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe stops it."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def with_warning(table: pd.DataFrame, warning: str | None) -> pd.DataFrame:
    """A table that leaves the program carries any warning in a column."""
    return table.assign(warning=warning) if warning else table


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    safe = table.apply(lambda c: c if c.dtype.kind in "biuf" else c.astype(object).map(_as_text))
    with write_atomically(path, inputs) as file:
        safe.rename(columns=_as_text).to_csv(file, index=False, encoding="utf-8-sig")
