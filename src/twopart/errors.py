"""The errors and warnings that users see."""

import re
import secrets
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import takewhile
from numbers import Integral
from traceback import walk_stack
from typing import Any

_quiet = ContextVar("quiet", default=False)
# Controls but the line feed; marks that reverse the text; and what is no character at all.
_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Control characters in a label must not steer a terminal or break a figure."""
    return _UNPRINTABLE.sub("\ufffd", text)


class TwopartError(ValueError):
    """Bad input. The message names the cause and the remedy."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))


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


def tell(message: str) -> None:
    """Print to standard error. A job is not given up because nobody is reading there."""
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    if not _quiet.get():
        # The warning points at the first line that is the user's own.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
        ours = takewhile(lambda name: name.partition(".")[0] in ("twopart", "contextlib"), modules)
        warnings.warn(printable(message), TwopartWarning, stacklevel=1 + len(list(ours)))


@contextmanager
def quietly() -> Iterator[None]:
    """For the many fits of one analysis, which counts their troubles and reports them once."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f", … ({len(names):,} in all)" if len(names) > most else "")


def choices(wrong: object, known: Iterable[object], most: int = 12) -> str:
    """The end of an error message: the nearest known name, and what there is to choose from."""
    names = [str(name) for name in known]
    near = get_close_matches(str(wrong), names[:2000], n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {listed(names, most)}."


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
