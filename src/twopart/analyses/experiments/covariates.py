"""Covariates that are more than a plain column: expressions and dates."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from twopart.errors import FormulaError
from twopart.formulas.expressions import Expression, called, column, expression
from twopart.formulas.functions import CATEGORIES, LEARNING, Categorical
from twopart.tables.cells import TextColumn
from twopart.tables.labels import column_key

_BY_THE_HOUR = pd.Timedelta(days=100)  # the longest span of times that are kept so
_YEARS = 1901, 2200  # a date outside these stands for "none"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[A-Z]{3,4}|[+-]\d\d(?::?\d\d)?)$"
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.Pow: operator.pow,
    ast.FloorDiv: lambda x, y: (x / y).floor(), ast.Mod: lambda x, y: x - y * (x / y).floor(),
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


def safe_log(x: nw.Expr) -> nw.Expr:
    """Null where x is not positive. Some engines would raise an error there."""
    return nw.when(x > 0).then(x).log()


_FUNCTIONS: dict[str, Callable[..., nw.Expr]] = {
    "I": lambda x: x,
    "log": safe_log,
    "log2": lambda x: safe_log(x) / np.log(2),
    "log10": lambda x: safe_log(x) / np.log(10),
    "log1p": lambda x: safe_log(x + 1),
    "sqrt": lambda x: nw.when(x >= 0).then(x).sqrt(),
    "exp": nw.Expr.exp,
    "abs": nw.Expr.abs,
    "floor": nw.Expr.floor,
    "ceil": nw.Expr.ceil,
    "minimum": lambda x, y: nw.when(x > y).then(y).otherwise(x),
    "maximum": lambda x, y: nw.when(x < y).then(y).otherwise(x),
}


def may_be_expression(name: str) -> bool:
    return bool(re.search(r"[(`*/+<>=%^-]", str(name)))


@dataclass(frozen=True)
class Covariate:
    formula: Expression
    is_category: bool = False  # whatever its values are

    @classmethod
    def named(cls, name: str, header: Sequence[str]) -> "Covariate":
        """A column of that name wins over an expression."""
        if not may_be_expression(name) or column_key(name) in map(column_key, header):
            return cls(column(name))
        whole = expression(name)
        if isinstance(whole.tree, ast.Call) and whole.tree.args:
            function = called(whole.tree)
            # Every number gets a curve anyway, so a spline of x needs only x.
            if function in LEARNING or (function in CATEGORIES and function != "interaction"):
                return cls(whole.arguments()[0], function in CATEGORIES)
        return cls(whole)

    @property
    def column(self) -> str | None:
        """Its name, if it is a column as it stands."""
        return self.formula.tree.id if isinstance(self.formula.tree, ast.Name) else None

    @property
    def inputs(self) -> dict[str, str]:
        """The columns that it needs, with their roles for the reader."""
        if self.column is not None:
            return {self.column: "label" if self.is_category else "either"}
        return {name: role or "number" for name, role in self.formula.roles().items()}

    def evaluated(self, frame: pd.DataFrame) -> pd.Series:
        """Missing where an input is, and where the result is not finite."""
        if self.column is not None:
            return frame[self.column]
        known = frame[list(self.inputs)].dropna()
        values = self.formula.evaluate(known, {})
        if isinstance(values, Categorical):
            return pd.Series(np.asarray(values.values), known.index).reindex(frame.index)
        if np.shape(values) != (len(known),):
            raise FormulaError(f"{self.formula.text} does not give one value for each row.")
        numbers = pd.Series(np.asarray(values, float), known.index)
        return numbers[np.isfinite(numbers)].reindex(frame.index)

    def in_engine(self, alias: Mapping[str, str]) -> nw.Expr:
        if self.column is not None:
            return nw.col(alias[self.column])

        def translated(node: ast.AST) -> nw.Expr:
            match node:
                case ast.Name(name):
                    own = nw.col(alias[name])
                    return own if self.inputs[name] == "label" else own.cast(nw.Float64)
                case ast.Constant(value):
                    return nw.lit(value if isinstance(value, str) else float(value))  # type: ignore
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](translated(left), translated(right))
                case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                    truth = _OPERATORS[type(op)](translated(left), translated(right))
                    return truth.cast(nw.Float64)
                case ast.UnaryOp(ast.USub(), operand):
                    return translated(operand) * -1.0
                case ast.Call(args=args, keywords=[]) if called(node) in _FUNCTIONS:
                    return _FUNCTIONS[called(node)](*map(translated, args))
            raise TypeError

        try:
            value = translated(self.formula.tree)
        except TypeError:
            raise FormulaError(
                f"A lazy frame cannot work out {self.formula.text}. It takes arithmetic, "
                f"comparisons and {', '.join(_FUNCTIONS)}. Add the column in the lazy frame."
            ) from None
        gaps = nw.any_horizontal(
            *(nw.col(alias[n]).is_null() for n in self.inputs), ignore_nulls=True
        )
        return nw.when(~gaps & value.is_finite()).then(value)


def time_step(first: Any, last: Any) -> str:
    """What times are rounded down to: "h" for the hour, or "D" for the day."""
    return "h" if last - first < _BY_THE_HOUR else "D"


def as_dates(values: pd.Series) -> pd.Series | None:
    """Labels that are dates or times, to the hour or the day; otherwise None.

    Among those, a cell such as "unknown" or 9999-12-31 is missing.
    """
    if values.dtype.kind in "biuf":
        return None
    codes, texts = pd.factorize(values)
    texts = pd.Series(np.asarray(texts, object))
    written = TextColumn(str(values.name), texts).dates
    if not written.any() or written.mean() < 0.5:
        return None
    # Times are taken as they are written, in their own zone.
    texts = texts.astype(str).where(written, "").str.replace(_ZONE, r"\1", regex=True)
    # Of 03/04 as March or as April, the reading with the shorter span is taken.
    iso = texts[written].str.match(r"\d{4}").all()
    readings = [
        pd.to_datetime(texts, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        for day_first in ([False] if iso else [False, True])
    ]
    readings = [each.where(each.dt.year.between(*_YEARS)).dt.tz_localize(None) for each in readings]
    if readings[0].isna().all():
        return None
    times = min(readings, key=lambda each: each.max() - each.min())
    times = times.dt.floor(time_step(times.min(), times.max()))
    return pd.Series(times.reindex(codes).to_numpy(), values.index, name=values.name)
