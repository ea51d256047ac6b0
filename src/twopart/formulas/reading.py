"""From the text of an expression, in Python's spelling or R's, to a syntax tree."""

import ast
import keyword
import re
from functools import reduce

from twopart.errors import FormulaError
from twopart.formulas.functions import FUNCTIONS

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PIECES = re.compile(
    rf"`(?P<quoted>[^`]*)`|{STRING}|(?P<operator>\^|%in%|%/%|%%|!(?!=)|\b\w+::|\bas\.(?=\w+\s*\())"
    r"|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\(|::)"
)
# `@` stands for %in% until `_AsInR` has bound it as tightly as R does.
_R_OPERATORS = {"^": "**", "%in%": "@", "%/%": "//", "%%": "%", "!": " not ", "as.": "as_"}
_R_LOGIC = {"&": " and ", "|": " or "}
_TRUTHS = {"TRUE": True, "FALSE": False}


def _is_awkward(name: str) -> bool:
    """Whether this is a column's name that Python would not read as one, like Sepal.Length."""
    if name in ("np.pi", "True", "False", "None", *FUNCTIONS) or "._" in name:
        return False
    return keyword.iskeyword(name) or not name.isidentifier()


class _AsInR(ast.NodeTransformer):
    """R binds & and | more loosely than a comparison, and %…% more tightly than * and /."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, operator, b), map(self.visit, node.values))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        # A left side in brackets starts after the whole does.
        bare = node.left.col_offset == node.col_offset
        left, right = self.visit(node.left), self.visit(node.right)
        product = isinstance(left, ast.BinOp) and isinstance(left.op, ast.Mult | ast.Div)
        if bare and product and isinstance(node.op, ast.Mod | ast.FloorDiv | ast.MatMult):
            return ast.BinOp(left.left, left.op, self._joined(left.right, node.op, right))
        return self._joined(left, node.op, right)

    @staticmethod
    def _joined(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
        if isinstance(operator, ast.MatMult):
            return ast.Compare(left, [ast.In()], [right])
        return ast.BinOp(left, operator, right)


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


def _chains_comparisons(tree: ast.expr) -> bool:
    """As Python reads `a > 0 & b > 0`, which only makes sense as R."""
    return any(isinstance(node, ast.Compare) and len(node.ops) > 1 for node in ast.walk(tree))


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
        python = _PIECES.sub(plain, written).strip()
        if operators or _chains_comparisons(tree := ast.parse(python, mode="eval").body):
            python = re.sub(rf"{STRING}|[&|]", lambda m: _R_LOGIC.get(m[0], m[0]), python)
            tree = _AsInR().visit(ast.parse(python, mode="eval").body)
            text = " ".join(written.split())
        else:
            text = re.sub(
                r"_quoted_\d+_", lambda key: hidden.get(key[0], key[0]), ast.unparse(tree)
            )
        return text, _Respelled(hidden).visit(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot read {written!r}. Put awkward names in `backticks`.") from None
