"""The expressions inside a formula. They are interpreted here and never given to Python."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts

from twopart import limits
from twopart.errors import FormulaError, LimitError, TwopartError, choices

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: np.true_divide, ast.Pow: np.float_power, ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide, ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: np.logical_not,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_MATHS = [
    "log", "log10", "log2", "log1p", "exp", "exp2", "expm1", "sqrt", "abs", "square", "sin",
    "cos", "tanh", "floor", "ceil", "minimum", "maximum", "where", "clip",
]  # fmt: skip
_LEARNING = ("scale", "center", "standardize", "poly", "bs", "cr", "cc")
_CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")


@dataclass
class Categorical:
    values: Any
    contrasts: Contrasts | None = None
    levels: list[Any] | None = None


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda x: x,
    "C": Categorical,
    **{prefix + name: getattr(np, name) for name in _MATHS for prefix in ("", "np.")},
    **{name: TRANSFORMS[name] for name in (*_LEARNING, *_CODINGS)},
    **{f"contr.{n.lower()}": getattr(TRANSFORMS["contr"], n.lower()) for n in _CODINGS},
}
_QUOTED = re.compile(r"""`([^`]*)`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    tree: ast.expr = field(repr=False)

    def argument_of(self, function: str) -> "Expression | None":
        """What is inside, if this is a call of that function on one argument."""
        call = self.tree
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == function):
            return None
        if len(call.args) != 1 or call.keywords:
            raise FormulaError(f"{function}() takes one argument, unlike {self.text}.")
        return Expression(self.text[len(function) + 1 : -1], call.args[0])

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
            raise FormulaError(f"Cannot work out {self.text}: {error}") from None


@lru_cache(maxsize=4096)
def column(name: str) -> Expression:
    return Expression(name, ast.Name(name))


@lru_cache(maxsize=4096)
def expression(text: str) -> Expression:
    names: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        names[key := f"_quoted_{len(names)}_"] = match[1]
        return key

    try:
        tree = ast.parse(_QUOTED.sub(hide, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot read {text!r}. Put awkward names in `backticks`.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                node.func, node.args = ast.Name("I"), [ast.Name(name)]
    return Expression(text, tree)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _collect(node: ast.AST, role: str | None, found: dict[str, str | None], text: str) -> None:
    children: list[tuple[ast.AST, str | None]]
    match node:
        case ast.Name(name):
            found[name] = found.get(name) or role
            return
        case ast.Constant():
            return
        case ast.Attribute() if ast.unparse(node) == "np.pi" or ast.unparse(node) in _FUNCTIONS:
            return
        case ast.List(items) | ast.Tuple(items) if role == "option":
            children = [(item, "number") for item in items]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            children = [(left, "number"), (right, "number")]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            children = [(operand, "number")]
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            kind = "label" if _is_text(left) or _is_text(right) else "number"
            children = [(left, kind), (right, kind)]
        case ast.Call(function, [*arguments], keywords) if all(k.arg for k in keywords):
            name = ast.unparse(function)
            if name in ("part", "offset"):
                raise FormulaError(f"{name}() cannot stand inside {text}. Make it a term.")
            if name not in _FUNCTIONS:
                known = choices(name, [n for n in _FUNCTIONS if "." not in n], 40)
                raise FormulaError(f"A formula cannot call {name}(). {known}")
            if keywords and name.removeprefix("np.") in _MATHS:
                raise FormulaError(f"{name}() takes no named arguments in a formula.")
            first = {"C": "label", "I": role}.get(name, "number")
            options = [*arguments[1:], *(keyword.value for keyword in keywords)]
            children = [(each, first) for each in arguments[:1]]
            for each in options:
                if not (isinstance(each, ast.Name) and each.id in _CODINGS):
                    children.append((each, "number" if isinstance(each, ast.Name) else "option"))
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
            return columns[name] if name in columns else _FUNCTIONS[name]()
        case ast.Constant(constant):
            return constant
        case ast.Attribute():
            return np.pi if node.attr == "pi" else _FUNCTIONS[ast.unparse(node)]()
        case ast.List(items) | ast.Tuple(items):
            return [np.asarray(value(item)).item() for item in items]
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](number(left), number(right))
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](number(operand))
        case ast.Compare(left, [op], [right]):
            return np.asarray(_OPERATORS[type(op)](value(left), value(right)))
    assert isinstance(node, ast.Call)
    name = ast.unparse(node.func)
    if name.removeprefix("np.") in _MATHS:
        function = _FUNCTIONS[name]
        if isinstance(function, np.ufunc) and len(node.args) != function.nin:
            raise ValueError(f"{name}() takes {function.nin} argument(s).")
        return function(*map(number, node.args[:3]))
    arguments = [value(each) for each in node.args]
    named = {str(keyword.arg): value(keyword.value) for keyword in node.keywords}
    if name in _LEARNING:
        sizes: list[Any] = [*arguments[1:2], named.get("df"), named.get("degree")]
        if name in _LEARNING[3:] and any(
            np.size(n) == 1 and (n or 0) > limits.BASIS_COLUMNS for n in sizes
        ):
            raise LimitError(f"{name}() is limited to {limits.BASIS_COLUMNS} columns.")
        arguments[0] = np.asarray(arguments[0], dtype=float)
        named["_state"] = state.setdefault(ast.unparse(node), {})
        if name == "bs":
            named.setdefault("extrapolation", "extend")
        if name in ("cr", "cc"):
            named.setdefault("constraints", "center")  # or the basis would repeat the intercept
    return _FUNCTIONS[name](*arguments, **named)
