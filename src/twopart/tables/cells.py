"""Deciding whether a column of text holds numbers or labels, and reading it as such."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twopart import limits
from twopart.errors import DataError
from twopart.tables.bounds import SIGN_PATTERN, SIGNS, TRACE, TRACE_PATTERN
from twopart.tables.labels import folded, label, row_label

LOST_DIGITS = (
    ", an id so long that it lost digits when it was stored as a number, and may have run together "
    "with others. Store the column as text from the start."
)
_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", ".", "-", "–", "—"])
_SPACES = " '’\u00a0\u202f"
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_STARTS_NUMBER = r"^([\d.,+−<>~≤≥$€£-]|(?i:inf))"
# A measurement with a bound, a unit or a currency attached.
_DECORATED = r"^([<>~≤≥$€£]=?\s*-?\d[\d.,]*|-?\d+[.,]\d+\s*[\pL€$£/²]{1,6})$"
_BOUND = r"^(=?[<>≤≥]|(?i:nd|n\.d\.|bdl|lo[dq]|tntc|tr?|trace|[\d.,]+\s*u)$)"
_SPREADSHEET_ERROR = r"^(#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!)|Err:\d+)$"
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMS = (
    rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.]\d{{4}}",
    rf"({_DAY}/{_MONTH}|{_MONTH}/{_DAY})/\d\d",
    rf"({_DAY}[- ]?{_MONTH_NAME}[- ]?|{_MONTH_NAME} {_DAY},? )(\d\d)?\d\d",
)
_DATE = rf"^({'|'.join(_DATE_FORMS)})([T ]\d\d?:\d\d.*)?$"


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    return rf"^[+−-]?({number}[{_SPACES}]?%?|(?i:inf|infinity))$"


def _mask(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


@dataclass
class TextColumn:
    name: str
    cells: pd.Series

    @cached_property
    def _typed(self) -> np.ndarray:
        """Cells that already are numbers, as in a workbook. No separator applies to them."""
        if self.cells.dtype != object:
            return np.zeros(len(self.cells), dtype=bool)
        kinds = int | float | np.number
        return np.array(
            [isinstance(c, kinds) and not isinstance(c, bool) for c in self.cells], bool
        )

    @cached_property
    def _raw(self) -> pa.Array:
        if self.cells.dtype != object:
            return pa.chunked_array(pa.array(self.cells.fillna(""))).combine_chunks()
        texts = list(map(label, self.cells.where(self.cells.notna(), "")))
        try:
            return pa.array(texts, pa.string())
        except UnicodeEncodeError as error:
            raise DataError(
                f"Column {self.name!r} has broken text, {error.object!r}, in "
                f"{row_label(self.cells, texts.index(error.object))}. Load the file again with "
                "its right encoding."
            ) from None

    @cached_property
    def _text(self) -> pa.Array:
        return pc.utf8_trim_whitespace(self._raw)

    def _matches(self, pattern: str) -> np.ndarray:
        return _mask(pc.match_substring_regex(self._text, pattern))

    @cached_property
    def _all_words(self) -> bool:
        """Then the patterns for numbers, which are slow to compile and to run, are not needed."""
        return not self._matches(_STARTS_NUMBER).any()

    def _like_number(self, pattern: str) -> np.ndarray:
        return np.zeros(len(self.cells), bool) if self._all_words else self._matches(pattern)

    @cached_property
    def _missing(self) -> np.ndarray:
        return _mask(pc.is_in(pc.ascii_lower(self._text), _MISSING))

    @cached_property
    def _point(self) -> np.ndarray:
        return self._like_number(_number_pattern(".", ",")) & ~self._typed

    @cached_property
    def _comma(self) -> np.ndarray:
        return self._like_number(_number_pattern(",", ".")) & ~self._typed

    @cached_property
    def _numeric(self) -> np.ndarray:
        return self._point | self._comma | self._typed

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell of a number column can only be read with."""
        if not (self._numeric | self._missing).all():
            return set()
        only = {".": self._point & ~self._comma, ",": self._comma & ~self._point}
        return {mark for mark, cells in only.items() if cells.any()}

    @cached_property
    def percent(self) -> np.ndarray:
        return _mask(pc.ends_with(self._text, "%"))

    @property
    def holds_dates(self) -> bool:
        if not pc.any(pc.match_substring_regex(self._text[:100], _DATE)).as_py():
            return False
        return bool((self.dates | self._missing).all())

    @cached_property
    def dates(self) -> np.ndarray:
        """The cells that are written like a date, with or without a time."""
        return self._matches(_DATE)

    def _refuse(self, wrong: np.ndarray, reason: str) -> NoReturn:
        at = int(wrong.argmax())
        raise DataError(
            f"Column {self.name!r} has {self._text[at].as_py()!r} in {row_label(self.cells, at)}"
            + reason
        )

    def without_signs(self, only_if_clear: bool) -> "tuple[TextColumn, np.ndarray] | None":
        """The cells less any marks of censoring, and those marks; None if there are none.

        `only_if_clear` is for a column that need not hold numbers, and could be of labels.
        """
        signed, traces = self._matches(SIGN_PATTERN + r"[-−+]?[\d.,]"), self._matches(TRACE_PATTERN)
        if not (signed | traces).any():
            return None
        marked = self._text.filter(signed).to_pandas().str.extract(SIGN_PATTERN + "(.*)")
        signs = np.where(traces, TRACE, "")
        signs[signed] = marked[0].map(SIGNS)
        cells = self.cells.copy()
        cells.iloc[np.flatnonzero(signed)] = marked[1].to_numpy(object)
        bare = TextColumn(self.name, cells.mask(traces, ""))
        if only_if_clear or not bare._numeric[signed].all():
            clear = (bare._numeric | bare._missing).all() and bare._numeric.sum() >= traces.sum()
            if not clear:
                return None
        return bare, signs

    def read(self, role: str | None, marks: Collection[str], point_is_decimal: bool) -> np.ndarray:
        """`role` is "number", "label" or unknown; `marks` are the whole table's decimal marks."""
        truth = pc.index_in(pc.ascii_lower(self._text), pa.array(["false", "true"]))
        if truth.null_count < len(truth) and (_mask(truth.is_valid()) | self._missing).all():
            flags = _mask(truth)
            if not truth.null_count:
                return flags.astype(bool)
            kept = np.array([False, True, None])[np.nan_to_num(flags, nan=2).astype(int)]
            return kept if role == "label" else flags
        if role == "label":
            return self.labels()
        stray = ~self._numeric & ~self._missing
        if not stray.any():
            return self._numbers(marks, point_is_decimal)
        decorated = self._like_number(_DECORATED).sum()
        fractions = (self._numeric & self._like_number("[.,]")).sum()
        if role or self._numeric.sum() + fractions + 2 * decorated >= stray.sum():
            other = "" if role else f" If the column holds categories, write C({self.name})."
            self._refuse(stray, f", which is not a number. {self._remedy(stray)}{other}")
        return self.labels()

    def _remedy(self, stray: np.ndarray) -> str:
        if self._matches(_BOUND)[stray.argmax()]:
            return (
                "It says how small or large the value is, so losing such rows would bias the "
                "answer. Write its limit as a number, like <0.05 or >300: a fit or a trial takes "
                "that in its outcome's first column. Anywhere else, as in an experiment, fit once "
                "with these cells at the least that they can be and once at the most, and see "
                "whether the answers differ."
            )
        if self._matches(_SPREADSHEET_ERROR)[stray.argmax()]:
            return "Mend the formula behind it; it may be failing just where the value is 0."
        if self._matches(_DECORATED)[stray.argmax()]:
            return "Write the number alone, with no currency or unit."
        return "Put the measured number there, or NA if it was never measured."

    def _numbers(self, marks: Collection[str], point_is_decimal: bool) -> np.ndarray:
        if len(self.decimal_marks) > 1:
            self._refuse(
                self._comma & ~self._point,
                ", but decimal points elsewhere. Use one decimal mark in the whole column.",
            )
        marks = self.decimal_marks or marks
        unclear = self._point & self._comma & self._matches("," if point_is_decimal else "[.,]")
        if len(marks) != 1 and unclear.any():
            self._refuse(
                unclear,
                ", which is ambiguous: the mark could be a decimal mark or a thousands separator. "
                "Remove thousands separators, or write another number of decimals.",
            )
        percent = self.percent
        text = pc.if_else(pa.array(self._missing), "nan", self._text)
        if not (self._matches(_PLAIN) | self._missing).all() or "," in marks:
            comma = set(marks) == {","} and (not point_is_decimal or self._matches(",").any())
            clean = pc.replace_substring_regex(text, f"[%{'.' if comma else ','}{_SPACES}]", "")
            clean = pc.replace_substring(pc.replace_substring(clean, ",", "."), "−", "-")
            text = pc.if_else(pa.array(self._typed), text, clean)
        values = _mask(pc.cast(text, pa.float64()))
        if percent.any():
            if (bare := ~percent & ~self._missing & (values != 0)).any():
                self._refuse(bare, ", but percent signs elsewhere. Write all with one or none.")
            # Shifting the exponent reads 35% as the very number that 0.35 gives.
            return np.array([float(f"{value:.15g}") for value in values / 100])
        whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
        return values.astype(np.int64) if whole.all() else values

    def labels(self, case_is_meant: bool = False) -> np.ndarray:
        """Labels that are all numbers come back as numbers, and NA among them is missing."""
        encoded = pc.dictionary_encode(self._text)
        distinct, codes = encoded.dictionary, _mask(encoded.indices)
        if (errors := _mask(pc.match_substring_regex(distinct, _SPREADSHEET_ERROR))).any():
            self._refuse(errors[codes], ", which is no label. Mend the formula behind it.")
        names = np.array([unicodedata.normalize("NFC", n) for n in distinct.to_pylist()], object)
        missing = _mask(pc.is_in(pc.ascii_lower(distinct), _MISSING))
        plain = numeric = np.zeros(len(names), dtype=bool)
        if not self._all_words:
            plain = _mask(pc.match_substring_regex(distinct, _PLAIN))
            numeric = plain | _mask(pc.match_substring_regex(distinct, _number_pattern(",", ".")))
        if not (numeric.any() and (numeric | missing).all()):
            missing = (names == "") | (names == "#N/A")
        if (plain | missing).all():
            values = np.where(missing, "nan", names).astype(float)
            exact = not (np.abs(values) >= limits.COUNT).any()
            if exact and len(set(values[~missing])) == (~missing).sum():
                whole = (values == np.floor(values)).all()
                return (values.astype(np.int64) if whole else values)[codes]
            if not exact and any(isinstance(cell, float) and cell == cell for cell in self.cells):
                self._refuse((np.abs(values) >= limits.COUNT)[codes], LOST_DIGITS)
        # Among very many labels, such as generated ids, case is taken to be meant.
        if len(names) <= limits.FACTOR_LEVELS and not case_is_meant:
            self._refuse_near_twins(np.where(missing, "", names).tolist(), codes)
        return np.where(missing, None, names)[codes]  # type: ignore[call-overload]

    def _refuse_near_twins(self, names: list[str], codes: np.ndarray) -> None:
        seen: dict[str, int] = {}
        for code, name in enumerate(names):
            if name and names[first := seen.setdefault(folded(name), code)] != name:
                places = [row_label(self.cells, int((codes == k).argmax())) for k in (first, code)]
                raise DataError(
                    f"Column {self.name!r} has {names[first]!r} in {places[0]} and {name!r} in "
                    f"{places[1]}, which differ only in case or spaces. Spell them alike if they "
                    "are one category, or rename one if they are two."
                )
