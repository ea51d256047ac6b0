"""The errors and warnings that users see."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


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
    warnings.warn(message, TwopartWarning, stacklevel=3)


def choices(wrong: object, known: Iterable[object], most: int = 12) -> str:
    """The end of an error message: the nearest known name, and what there is to choose from."""
    names = [str(name) for name in known]
    near = get_close_matches(str(wrong), names[:2000], n=1)
    listed = ", ".join(names[:most]) + (f", … ({len(names)} in all)" if len(names) > most else "")
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {listed}."
