"""The expressions inside a formula. They are interpreted here and never given to Python."""

import ast
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.errors import FormulaError, LimitError, TwopartError, choices
from twopart.formulas.functions import (
    BASES,
    CATEGORIES,
    CODINGS,
    FUNCTIONS,
    LEARNING,
    MATHS,
    STEPPED,
    SYNONYMS,
)
from twopart.formulas.reading import read_expression
from twopart.tables import label

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: np.true_divide, ast.Pow: np.float_power, ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide, ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: np.logical_not,
    ast.Not: np.logical_not, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.In: lambda values, listed: pd.Series(values).isin(np.ravel(listed)),
}  # fmt: skip
_UNCLEAR_LOGIC = "In {}, put each comparison in brackets, as in (a > 0) & (b > 0)."
_LOGICAL = ast.BitAnd, ast.BitOr
_STEPPED_OPERATORS = ast.Compare, ast.Mod, ast.FloorDiv, ast.Invert, ast.Not, *_LOGICAL


def quote(name: Any) -> str:
    """A column's name as it is written in a formula."""
    name = label(name) if isinstance(name, int | float) else name
    if not isinstance(name, str) or not name or "`" in name or "\\" in name:
        raise FormulaError(f"The column name {name!r} cannot stand in a formula. Rename it.")
    plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return name if plain and not keyword.iskeyword(name) else f"`{name}`"


def called(call: ast.Call) -> str:
    name = ast.unparse(call.func)
    return SYNONYMS.get(name, name)


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr = field(repr=False, compare=False)

    @property
    def written(self) -> str:
        """As it stands in a formula: a bare column's text has no backticks."""
        bare = isinstance(self.tree, ast.Name) and self.tree.id == self.text
        return quote(self.text) if bare else self.text

    def grouping_columns(self) -> list[str] | None:
        """The columns, if this is one, or nothing more than categories made of some."""
        for node in ast.walk(self.tree):
            if not isinstance(node, ast.Call):
                continue
            if called(node) not in CATEGORIES or not all(
                isinstance(each, ast.Name | ast.Call) for each in node.args
            ):
                return None
        return list(self.roles()) if isinstance(self.tree, ast.Name | ast.Call) else None

    def jumps_in(self, variable: str) -> bool:
        """Whether it can change by a leap when the variable moves a little."""
        for node in ast.walk(self.tree):
            stepped = isinstance(node, ast.Call) and called(node) in STEPPED
            if stepped or isinstance(getattr(node, "op", node), _STEPPED_OPERATORS):
                inputs = node.args[0] if stepped and called(node) == "where" else node  # type: ignore
                if any(getattr(each, "id", None) == variable for each in ast.walk(inputs)):
                    return True
        return False

    def slips(self) -> Iterator[str]:
        for node in ast.walk(self.tree):
            sides = (node.left, *node.comparators) if isinstance(node, ast.Compare) else ()
            if any(isinstance(getattr(side, "op", None), _LOGICAL) for side in sides):
                yield _UNCLEAR_LOGIC.format(self.text)

    @property
    def function(self) -> str | None:
        """The name of the function, if this is a call."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None

    def arguments(self) -> "list[Expression]":
        """Of a call, those without a keyword."""
        assert isinstance(self.tree, ast.Call)
        return [Expression(ast.unparse(each), each) for each in self.tree.args]

    def argument_of(self, function: str) -> "Expression | None":
        """What is inside, if this is a call of that function on one argument."""
        call = self.tree
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == function):
            return None
        if len(call.args) != 1 or call.keywords:
            raise FormulaError(f"{function}() takes one argument, unlike {self.text}.")
        return Expression(self.text.partition("(")[2][:-1].strip(), call.args[0])

    def roles(self) -> dict[str, str | None]:
        """The columns used, each with "number" or "label" if its use says which it is."""
        found: dict[str, str | None] = {}
        try:
            _collect(self.tree, None, found, self.text)
        except RecursionError:
            raise LimitError(f"{self.text[:40]}… is nested too deeply.") from None
        return found

    def solved(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The column that gives these values, if this is a column or a fixed multiple of one."""
        name, *others = self.roles()
        one, two = np.ravel(self.evaluate(dict.fromkeys([name, *others], np.array([1.0, 2.0])), {}))
        if others or one == 0 or not np.isclose(two, 2 * one):
            raise FormulaError(f"Cannot simulate {self.text}. Make the outcome a plain column.")
        return {name: values / one}

    def evaluate(self, columns: Mapping[str, pd.Series], state: dict[str, Any]) -> Any:
        """`state` keeps what transforms such as scale() learned from the fitted rows."""
        try:
            with np.errstate(all="ignore"):
                return _evaluate(self.tree, columns, state)
        except TwopartError:
            raise
        except Exception as error:
            reason = (
                re.sub(r"^\w+\(\) ", "it ", str(error)) if isinstance(error, TypeError) else error
            )
            raise FormulaError(f"Cannot work out {self.text}: {reason}") from None


@lru_cache(maxsize=4096)
def column(name: str) -> Expression:
    return Expression(name, ast.Name(name))


@lru_cache(maxsize=4096)
def expression(text: str) -> Expression:
    return Expression(*read_expression(text))


def _is_text(node: ast.AST) -> bool:
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in items)


def _argument_roles(call: ast.Call, role: str | None, text: str) -> list[tuple[ast.AST, Any]]:
    name = called(call)
    if name in ("part", "offset"):
        raise FormulaError(f"{name}() cannot stand inside {text}. Make it a term.")
    if name in ("te", "ti", "t2"):
        raise FormulaError(f"There is no {name}(). For a smooth of two variables, write s(x, z).")
    if name not in FUNCTIONS:
        known = choices(name, [each for each in FUNCTIONS if "." not in each], 50)
        raise FormulaError(
            f"A formula cannot call {name}(). {known} If {text} is a column, put it in `backticks`."
        )
    count = len(call.args) if name == "interaction" else 1
    first = "label" if name in CATEGORIES else role if name == "I" else "number"
    roles: list[tuple[ast.AST, Any]] = [(each, first) for each in call.args[:count]]
    for each in [*call.args[count:], *(named.value for named in call.keywords)]:
        if not (isinstance(each, ast.Name) and each.id in CODINGS):
            roles.append((each, "number" if isinstance(each, ast.Name) else "option"))
    return roles


def _collect(node: ast.AST, role: str | None, found: dict[str, str | None], text: str) -> None:
    children: list[tuple[ast.AST, str | None]]
    match node:
        case ast.Name(name):
            found[name] = found.get(name) or role
            return
        case ast.Constant():
            return
        case ast.Attribute() if ast.unparse(node) == "np.pi" or ast.unparse(node) in FUNCTIONS:
            return
        case ast.List(items) | ast.Tuple(items) if role == "option":
            children = [(item, "number") for item in items]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            children = [(left, "number"), (right, "number")]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            children = [(operand, "number")]
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            kind = "label" if _is_text(left) or _is_text(right) else "number"
            listed = isinstance(op, ast.In) and isinstance(right, ast.List)
            children = [(left, kind), (right, "option" if listed else kind)]
        case ast.Compare(_, [_, _, *_]):
            raise FormulaError(_UNCLEAR_LOGIC.format(text))
        case ast.Call(keywords=keywords) if all(each.arg for each in keywords):
            children = _argument_roles(node, role, text)
        case _:
            raise FormulaError(
                f"A formula cannot hold {ast.unparse(node)!r}. It may use columns, numbers, "
                "arithmetic and functions such as log(). Put awkward names in `backticks`."
            )
    for child, child_role in children:
        _collect(child, child_role, found, text)


def _evaluate(node: ast.AST, columns: Mapping[str, pd.Series], state: dict[str, Any]) -> Any:
    def value(child: ast.AST) -> Any:
        return _evaluate(child, columns, state)

    def number(child: ast.AST) -> np.ndarray:
        return np.asarray(value(child), dtype=float)

    match node:
        case ast.Name(name):
            return columns[name] if name in columns else FUNCTIONS[name]()
        case ast.Constant(constant):
            return constant
        case ast.Attribute():
            return np.pi if node.attr == "pi" else FUNCTIONS[ast.unparse(node)]()
        case ast.List(items) | ast.Tuple(items):
            return [np.asarray(value(item)).item() for item in items]
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](number(left), number(right))
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](number(operand))
        case ast.Compare(left, [op], [right]):
            return np.asarray(_OPERATORS[type(op)](value(left), value(right)))
    assert isinstance(node, ast.Call)
    name = called(node)
    of = number if name in MATHS else value
    arguments = [of(each) for each in node.args]
    named = {str(each.arg): of(each.value) for each in node.keywords}
    if name in BASES:
        _refuse_wide_basis(name, arguments, named)
    if name in LEARNING:
        arguments[0] = np.asarray(arguments[0], dtype=float)
        named["_state"] = state.setdefault(ast.unparse(node), {})
        if name == "bs":
            named.setdefault("extrapolation", "extend")
        if name in ("cr", "cc"):
            named.setdefault("constraints", "center")  # or the basis would repeat the intercept
    return FUNCTIONS[name](*arguments, **named)


def _refuse_wide_basis(name: str, arguments: list[Any], named: dict[str, Any]) -> None:
    options = [*arguments[1:], *(named.get(key) for key in ("df", "degree", "knots"))]
    sizes = [len(each) if isinstance(each, list) else each for each in options]
    width = max((each for each in sizes if isinstance(each, int | float)), default=1)
    if width > limits.BASIS_COLUMNS:
        raise LimitError(f"{name}() is limited to {limits.BASIS_COLUMNS} columns.")
    limits.refuse_matrix(f"{name}()", np.size(arguments[0]), width)
