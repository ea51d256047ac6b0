"""From the text of an expression, in Python's spelling or R's, to a syntax tree."""

import ast
import keyword
import re

from twopart.design.functions import FUNCTIONS
from twopart.errors import FormulaError

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PIECES = re.compile(
    rf"`(?P<quoted>[^`]*)`|{STRING}|(?P<operator>\^|%in%|%/%|%%|!(?!=)|\b\w+::|\bas\.(?=\w+\s*\())"
    r"|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\(|::)"
)
_R_OPERATORS = {"^": "**", "%in%": " in ", "%/%": "//", "%%": "%", "!": " not ", "as.": "as_"}
_TRUTHS = {"TRUE": True, "FALSE": False}


def _is_awkward(name: str) -> bool:
    """Whether this is a column's name that Python would not read as one, like Sepal.Length."""
    if name in ("np.pi", "True", "False", "None", *FUNCTIONS) or "._" in name:
        return False
    return keyword.iskeyword(name) or not name.isidentifier()


class _Respelled(ast.NodeTransformer):
    def __init__(self, hidden: dict[str, str]) -> None:
        self._columns = {key: written.strip("`") for key, written in hidden.items()}
        self._in_wave = False

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _TRUTHS:
            return ast.Constant(_TRUTHS[node.id])
        if node.id == "pi" and self._in_wave:  # elsewhere it could be a column
            return ast.Attribute(ast.Name("np"), "pi")
        return ast.Name(self._columns.get(node.id, node.id))

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        name = node.arg and self._columns.get(node.arg, node.arg)
        if isinstance(node.value, ast.Name) and node.value.id in ("T", "F"):
            return ast.keyword(name, ast.Constant(node.value.id == "T"))
        return ast.keyword(name, self.visit(node.value))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        outside = self._in_wave
        self._in_wave |= ast.unparse(node.func).removeprefix("np.") in ("sin", "cos")
        self.generic_visit(node)
        self._in_wave = outside
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return ast.Call(ast.Name("I"), [ast.Name(name)], [])
            case ast.Call(ast.Name("c"), items, []):
                return ast.List(items)
        return node


def read_expression(written: str) -> tuple[str, ast.expr]:
    """The text with even spacing, which names its parameters; and its tree."""
    hidden: dict[str, str] = {}  # by the plain names that stand in for them
    operators = []

    def plain(match: re.Match[str]) -> str:
        if match["operator"]:
            operators.append(match[0])
            return _R_OPERATORS.get(match[0], "")
        if match["quoted"] is None and not (match["name"] and _is_awkward(match[0])):
            return match[0]
        hidden[key := f"_quoted_{len(hidden)}_"] = match[0]
        return key

    try:
        tree = ast.parse(_PIECES.sub(plain, written).strip(), mode="eval").body
        text = re.sub(r"_quoted_\d+_", lambda key: hidden.get(key[0], key[0]), ast.unparse(tree))
        return " ".join(written.split()) if operators else text, _Respelled(hidden).visit(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot read {written!r}. Put awkward names in `backticks`.") from None
