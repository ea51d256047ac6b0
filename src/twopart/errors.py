"""The errors and warnings that users see."""

import secrets
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import takewhile
from numbers import Integral
from traceback import walk_stack
from typing import Any

_quiet = ContextVar("quiet", default=False)


class TwopartError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class DataError(TwopartError):
    """A file, a column or a value cannot be used."""


class FormulaError(TwopartError):
    """A formula is malformed, or asks for something that is not allowed."""


class ModelError(TwopartError):
    """A family, a link, a prior or an argument does not suit the model."""


class LimitError(TwopartError):
    """The input is past a stated limit."""


class TwopartWarning(UserWarning):
    """Rows were dropped, or a result needs care."""


def warn(message: str) -> None:
    if not _quiet.get():
        # The warning points at the first line that is the user's own.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
        ours = takewhile(lambda name: name.partition(".")[0] in ("twopart", "contextlib"), modules)
        warnings.warn(message, TwopartWarning, stacklevel=1 + len(list(ours)))


@contextmanager
def quietly() -> Iterator[None]:
    """For the many fits of one analysis, which counts their troubles and reports them once."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def choices(wrong: object, known: Iterable[object], most: int = 12) -> str:
    """The end of an error message: the nearest known name, and what there is to choose from."""
    names = [str(name) for name in known]
    near = get_close_matches(str(wrong), names[:2000], n=1)
    listed = ", ".join(names[:most]) + (f", … ({len(names)} in all)" if len(names) > most else "")
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {listed}."


def checked_seed(seed: int | None) -> int:
    """The seed, or a new one that can be reported and used again."""
    if seed is None:
        return secrets.randbelow(10**9)
    if not isinstance(seed, Integral) or seed < 0:
        raise ModelError(f"seed must be a whole number, 0 or more, and not {seed!r}.")
    return int(seed)


def checked_count(name: str, value: Any, most: int, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, and not {value!r}.")
    if int(value) > most:
        raise LimitError(f"{name} is {value:,}, and the limit here is {most:,}.")
    return int(value)
