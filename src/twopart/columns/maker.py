"""Turning terms into columns, with formulaic's coding and names."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts

from twopart import limits
from twopart.columns.matrices import INTERCEPT, Dense, Indexed
from twopart.errors import DataError, FormulaError, LimitError, choices
from twopart.formulas.expressions import Expression
from twopart.formulas.functions import Categorical
from twopart.formulas.products import Product
from twopart.limits import refuse_matrix
from twopart.tables import label, ordered_levels, row_label
from twopart.tables.labels import MIDNIGHT

Columns = Dense | Indexed


@dataclass(frozen=True)
class _Categories:
    text: str
    levels: list[str]
    codes: np.ndarray
    contrasts: Contrasts | None

    def coded(self, reduced: bool) -> Columns:
        if not reduced:
            return Indexed(tuple(f"{self.text}[{name}]" for name in self.levels), self.codes)
        contrasts = self.contrasts or TreatmentContrasts()
        if isinstance(contrasts, TreatmentContrasts):
            base = label(contrasts.base) if isinstance(contrasts.base, str | float | int) else None
            if base is not None and base not in self.levels:
                raise FormulaError(f"{self.text} has no such base. {choices(base, self.levels)}")
            left_out = 0 if base is None else self.levels.index(base)
            others = [name for k, name in enumerate(self.levels) if k != left_out]
            index = np.where(self.codes == left_out, -1, self.codes - (self.codes > left_out))
            return Indexed(tuple(f"{self.text}[T.{n}]" for n in others), index.astype(np.int32))
        refuse_matrix(self.text, len(self.codes), len(self.levels) - 1)
        try:
            coding = contrasts.get_coding_matrix(self.levels)
        except (TypeError, ValueError, LookupError) as error:
            raise FormulaError(f"Cannot code {self.text}: {error}") from None
        form = contrasts.get_factor_format(self.levels, True)
        names = tuple(form.format(name=self.text, field=each) for each in coding.columns)
        return Dense(names, np.asfortranarray(coding.to_numpy(float)[self.codes]))


def _times(left: Columns, right: Columns) -> Columns:
    """Every product of a column of each; the left one's vary fastest."""
    names = tuple(f"{a}:{b}" for b, a in product(right.names, left.names))
    for factor, other in ((left, right), (right, left)):
        if isinstance(factor, Indexed) and isinstance(other, Dense) and len(other.names) == 1:
            return Indexed(names, factor.index, factor.entries * other.values[:, 0])
    if isinstance(left, Indexed) and isinstance(right, Indexed):
        absent = (left.index < 0) | (right.index < 0)
        index = np.where(absent, -1, right.index * len(left.names) + left.index).astype(np.int32)
        plain = left.values is None and right.values is None
        return Indexed(names, index, None if plain else left.entries * right.entries)
    refuse_matrix(
        names[0], len(left.index if isinstance(left, Indexed) else left.values), len(names)
    )
    a, b = left.dense(), right.dense()
    return Dense(names, (b.T[:, None] * a.T).reshape(len(names), -1).T)


@dataclass
class ColumnState:
    """What expressions learned from the fitted rows, by their text."""

    levels: dict[str, list[str]] = field(default_factory=dict)  # of categories
    transforms: dict[str, dict[Any, Any]] = field(default_factory=dict)  # such as scale()'s mean


class ColumnMaker:
    """Evaluates products on one table. While `learning`, it fills in the state."""

    def __init__(self, frame: pd.DataFrame, state: ColumnState, learning: bool = False) -> None:
        self.frame, self.state, self.learning = frame, state, learning
        self.series = dict(frame.items())
        self._made: dict[tuple[Product, ...], list[Columns]] = {}
        self._factors: dict[str, Dense | _Categories] = {}
        self._others: dict[str, np.ndarray] = {}
        self._plain: set[str] = {INTERCEPT}  # the names of columns that are one number alone
        self._expanded = 0  # columns so far that are held in full, and are not plain

    def once(self, key: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """Columns of a term's own making, which several parts may share."""
        if key not in self._others:
            self._others[key] = make()
        return self._others[key]

    def is_number(self, factor: Expression) -> bool:
        return isinstance(self._factor(factor), Dense)

    def structural(self, names: list[str]) -> np.ndarray:
        """Which of these columns belong to a category or an interaction."""
        return np.array([name not in self._plain for name in names], dtype=bool)

    def written_out(self, term: Columns) -> np.ndarray:
        """(column, row), for slopes and couplings, which need each column in full."""
        self._count(term)
        return term.dense().T

    def _count(self, term: Columns) -> None:
        if len(term.names) > 1 or term.names[0] not in self._plain:
            self._expanded += len(term.names)
            refuse_matrix(term.names[0], len(self.frame), self._expanded)

    def number_columns(self, factor: Expression) -> np.ndarray:
        made = self._factor(factor)
        if not isinstance(made, Dense):
            raise FormulaError(f"{factor.text} must give numbers.")
        return made.values

    def numbers(self, factor: Expression) -> np.ndarray:
        """An expression that has to give one number a row."""
        values = self.number_columns(factor)
        if values.shape[1] != 1:
            raise FormulaError(f"{factor.text} must give one number for each row.")
        return values[:, 0]

    def _factor(self, factor: Expression) -> Dense | _Categories:
        if factor.text not in self._factors:
            value = factor.evaluate(self.series, self.state.transforms)
            known = factor.text in self.state.levels
            text = isinstance(value, pd.Series) and value.dtype.kind not in "biuf"
            if not isinstance(value, Categorical) and (known or text):
                value = Categorical(value)
            make = self._categories if isinstance(value, Categorical) else self._numeric
            self._factors[factor.text] = make(factor, value)
        return self._factors[factor.text]

    def _numeric(self, factor: Expression, value: Any) -> Dense:
        raw = getattr(value, "__wrapped__", value)
        try:
            values = np.array(list(raw.values()), float).T if isinstance(raw, dict) else raw
            values = np.asarray(values, dtype=float)
            values = np.broadcast_to(values.T, (*values.shape[1:], len(self.frame))).T
        except (TypeError, ValueError):
            raise FormulaError(f"{factor.text} does not give a number for each row.") from None
        names: tuple[str, ...] = (factor.text,)
        if values.ndim > 1:
            fields = raw if isinstance(raw, dict) else range(1, values.shape[1] + 1)
            names = tuple(f"{factor.text}[{each}]" for each in fields)
        values = np.asfortranarray(values.reshape(len(self.frame), len(names)))
        if not np.isfinite(values).all():
            at = int((~np.isfinite(values)).any(axis=1).argmax())
            cells = ", ".join(f"{n} is {label(self.series[n].iloc[at])}" for n in factor.roles())
            raise DataError(
                f"{factor.text} is not finite in {row_label(self.frame, at)}, where {cells}. "
                "A logarithm needs positive values: for a column with zeros use log1p(x) or "
                "sqrt(x), and for an exposure of 0 give the true one. scale() needs a column "
                "that varies."
            )
        self._plain.update(names)
        return Dense(names, values)

    def _categories(self, factor: Expression, value: Categorical) -> _Categories:
        one_a_row = np.shape(value.values) == (len(self.frame),)
        if not one_a_row or not isinstance(value.contrasts, Contrasts | None):
            raise FormulaError(f"Write {factor.text} like C(x) or C(x, contr.treatment('base')).")
        series = value.values if isinstance(value.values, pd.Series) else pd.Series(value.values)
        if self.learning and len(series) > limits.FACTOR_LEVELS < (count := series.nunique()):
            raise LimitError(
                f"{factor.text} has {count:,} different values; a category may have "
                f"{limits.FACTOR_LEVELS:,}. If it is an id, drop it or use (1 | {factor.text})."
            )
        codes, found = ordered_levels(series)
        present = [label(each) for each in found]
        given = [label(each) for each in value.levels] if value.levels else present
        if len(set(given)) < len(given):
            raise FormulaError(f"{factor.text} lists a level twice.")
        levels = self.state.levels.setdefault(factor.text, given)
        places = match_labels(present, levels)
        if (places < 0).any():
            unseen = int(places.argmin())
            raise DataError(
                f"Column {next(iter(factor.roles()), factor.text)!r} has {present[unseen]!r} in "
                f"{row_label(self.frame, int((codes == unseen).argmax()))}, which the model "
                f"does not know. {choices(present[unseen], levels)}"
            )
        return _Categories(factor.text, levels, places[codes].astype(np.int32), value.contrasts)

    def columns(self, terms: tuple[Product, ...]) -> list[Columns]:
        """A category drops its first level wherever earlier terms already span that column."""
        if terms not in self._made:  # parts often share their terms
            self._made[terms] = self._columns(terms)
        return self._made[terms]

    def _columns(self, terms: tuple[Product, ...]) -> list[Columns]:
        spanned: set[frozenset[str]] = set()
        made: list[Columns] = []
        for term in terms:
            factors = [self._factor(factor) for factor in term]
            numeric = {f.text for f, m in zip(term, factors, strict=True) if isinstance(m, Dense)}
            categories = [each.text for each in factors if isinstance(each, _Categories)]
            for coding in _codings(categories, numeric, spanned):
                pieces = [
                    each if isinstance(each, Dense) else each.coded(coding[each.text])
                    for each in factors
                    if isinstance(each, Dense) or each.text in coding
                ]
                width = math.prod(len(piece.names) for piece in pieces)
                if width + sum(len(each.names) for each in made) > limits.COLUMNS_PER_PART:
                    raise LimitError(
                        f"With {':'.join(f.text for f in term)}, a part would have over "
                        f"{limits.COLUMNS_PER_PART:,} columns. Is an id used as a category?"
                    )
                whole = pieces[0] if pieces else Dense((INTERCEPT,), np.ones((len(self.frame), 1)))
                for piece in pieces[1:] if width else ():
                    whole = _times(whole, piece)
                if width and isinstance(whole, Dense):
                    self._count(whole)
                made += [whole] if width else []
        return made


def match_labels(present: list[str], levels: list[str]) -> np.ndarray:
    """Each label's position among the levels, or −1. A file's 7 also finds a level "007"."""
    places = {name: k for k, name in enumerate(levels)}
    if any(name not in places for name in present):
        numbers = pd.to_numeric(pd.Series(levels), errors="coerce").dropna()
        unique = numbers.drop_duplicates(keep=False)
        places = {label(number): k for k, number in unique.items()} | places
        places = {name.removesuffix(MIDNIGHT): k for name, k in places.items()} | places
    found = (places.get(name, places.get(name.removesuffix(MIDNIGHT), -1)) for name in present)
    return np.fromiter(found, np.int64, len(present))


def _codings(
    categories: list[str], numeric: set[str], spanned: set[frozenset[str]]
) -> list[dict[str, bool]]:
    """The pieces that a term adds, each saying which categories it has and which are reduced."""
    if len(categories) > 10:
        raise LimitError("An interaction may have at most 10 categories.")
    pieces: list[dict[str, bool]] = []
    for size in range(len(categories) + 1):
        for subset in combinations(categories, size):
            if (span := frozenset({*subset, *numeric})) in spanned:
                continue
            spanned.add(span)
            piece = dict.fromkeys(subset, True)
            # A piece and the same piece times a reduced category make that category in full.
            while merged := next(
                (
                    (smaller, name)
                    for smaller in pieces
                    for name, reduced in piece.items()
                    if reduced and smaller == {k: v for k, v in piece.items() if k != name}
                ),
                None,
            ):
                pieces.remove(merged[0])
                piece[merged[1]] = False
            pieces.append(piece)
    return pieces
