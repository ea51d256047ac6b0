"""Expanding text such as `a * log(b)` into terms, and noticing what it would silently lose.

formulaic does the algebra. It sees a plain name for each factor, since factors are read here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

from twopart import limits
from twopart.errors import FormulaError, LimitError
from twopart.formulas.expressions import Expression, column, expression
from twopart.formulas.reading import STRING

Product = tuple[Expression, ...]  # of factors; the intercept is the empty one

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CHARACTER = re.compile(rf"`[^`]*`|{STRING}|.", re.DOTALL)
_ATOM = re.compile(r"%in%|`[^`]*`|(?:\w+::)?[\w.]+(?:\s*\()?|\{")
_NUMBER = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")


@dataclass(frozen=True)
class Slip:
    """Text that has a meaning, but hardly the writer's. New fits refuse it; saved ones open."""

    message: str
    if_number: Expression | None = None  # it is harmless if this is a category
    removed: Product = ()


def _depths(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], int]]:
    """Each character or quotation, with the number of brackets that are open after it."""
    expected: list[str] = []
    for match in _CHARACTER.finditer(text, start):
        mark = match[0]
        if mark in _CLOSERS:
            expected.append(_CLOSERS[mark])
        elif mark in ("`", '"', "'") or (mark in _CLOSERS.values() and expected[-1:] != [mark]):
            raise FormulaError(f"The formula {text!r} has an unmatched {mark}.")
        elif mark in _CLOSERS.values():
            expected.pop()
        if len(expected) > limits.FORMULA_DEPTH:
            raise LimitError(f"A formula may nest {limits.FORMULA_DEPTH} brackets.")
        yield match, len(expected)
    if expected:
        raise FormulaError(f"The formula {text!r} has a bracket that is not closed.")


def split(text: str, marks: str) -> list[str]:
    """The pieces between marks that are outside brackets and quotes, with the marks in between."""
    pieces, start = [], 0
    for match, depth in _depths(text):
        if depth == 0 and match[0] in marks:
            pieces += [text[start : match.start()].strip(), match[0]]
            start = match.end()
    return [*pieces, text[start:].strip()]


def closing(text: str, opening: int) -> int:
    """The position after the bracket that closes the one at `opening`."""
    return next(match.end() for match, depth in _depths(text, opening) if not depth)


def pieces_of(text: str) -> Iterator[tuple[str, Expression | None]]:
    """The text in order: each factor with its expression, and what lies between with None."""
    at = 0
    while atom := _ATOM.search(text, at):
        end = closing(text, atom.end() - 1) if atom[0][-1] in "({" else atom.end()
        written = text[atom.start() : end]
        yield text[at : atom.start()], None
        if written == "%in%" or _NUMBER.fullmatch(written):
            yield written, None
        elif written[-1] in ")}":
            yield written, expression(written[1:-1] if written[0] == "{" else written)
        else:
            yield written, column(written.strip("`"))
        at = end
    yield text[at:], None


class _Expansion:
    def __init__(self, text: str) -> None:
        self.factors: dict[str, Expression] = {}
        self.slips: list[Slip] = []
        self.plain = ""
        names: dict[str, str] = {}
        for written, factor in pieces_of(text):
            if factor:
                written = names.setdefault(factor.text, f" f{len(names)} ")
                self.factors.setdefault(written.strip(), factor)
            self.plain += written

    def term(self, product: Any) -> Product:
        names = (factor.expr for factor in product.factors if factor.expr != "1")
        return tuple(self.factors.get(name) or expression(name) for name in names)

    def _terms(self, node: Any) -> list[Product]:
        return [self.term(each) for each in node.to_terms()]

    def _note_repeats(self, left: list[Product], right: list[Product], power: str = "2") -> None:
        """A factor times itself is just that factor, in the algebra of terms."""
        shared = set.intersection(*map(set, [*left[-1:], *right])) if len(right) == 1 else set()
        for factor in shared if left else ():
            message = (
                f"In a formula, {factor.text} times itself is just {factor.text}, so the power "
                f"would be lost. Write I({factor.written}**{power})."
            )
            self.slips.append(Slip(message, factor))

    def _note_removals(self, left: list[Product], right: list[Product]) -> None:
        present = list(map(set, left))
        for term in (each for each in right if each and set(each) not in present):
            name = ":".join(factor.text for factor in term)
            before = left[-1][-1].text if left and left[-1] else "a"
            message = (
                f"The formula removes {name}, which is not one of its terms. For a column whose "
                f"name has a hyphen, write `{before}-{name}`; for a difference, "
                f"I({before} - {name})."
            )
            self.slips.append(Slip(message, removed=term))

    def size(self, node: Any) -> float:
        """A bound on the work of expanding the node. Only nodes within the limit are expanded."""
        if not isinstance(node, ASTNode):
            return 1
        symbol, (left, *rest) = node.operator.symbol, node.args
        sizes = [self.size(each) for each in node.args]
        if not rest:
            return sizes[0]
        if symbol in ("**", "^"):
            power = rest[0].token if not isinstance(rest[0], ASTNode) else ""
            if not power.isdecimal():
                raise ValueError("a power must be a whole number")
            if int(power) > limits.FORMULA_TERMS:
                raise LimitError(f"A power of terms may be {limits.FORMULA_TERMS:,}. Use I(x**n).")
            size = sizes[0] ** min(int(power), 30) / 8 if sizes[0] > 1 else 1
            if int(power) > 1:
                self._note_repeats(self._terms(left), self._terms(left), power)
        elif symbol in ("+", "-"):
            size = sum(sizes)
            if symbol == "-" and str(rest[0]) != "1":
                self._note_removals(self._terms(left), self._terms(rest[0]))
        else:
            size = sizes[0] * sizes[1] * (symbol in "*:") + sum(sizes) * (symbol != ":")
            self._note_repeats(self._terms(left), self._terms(rest[0]))
        if size > limits.FORMULA_TERMS:
            raise LimitError(f"A formula may expand to at most {limits.FORMULA_TERMS:,} terms.")
        return max(size, sizes[0])


@lru_cache(maxsize=256)
def expand(text: str) -> tuple[tuple[Product, ...], tuple[Slip, ...]]:
    expansion = _Expansion(text)
    try:
        expansion.size(DefaultFormulaParser(feature_flags=set()).get_ast(expansion.plain))
        terms = tuple(map(expansion.term, Formula(expansion.plain)))
    except LimitError:
        raise
    except RecursionError:
        raise LimitError(
            "The formula has too many terms in a row. Group them in brackets."
        ) from None
    except (FormulaicError, SyntaxError, ValueError, TypeError, LookupError, StopIteration):
        raise FormulaError(
            f"Cannot read the formula {text!r}. Join terms with +, put arithmetic inside I(), as "
            "in I(x / 100), and put awkward names in `backticks`."
        ) from None
    unclear = (slip for term in terms for factor in term for slip in factor.slips())
    return terms, (*expansion.slips, *map(Slip, unclear))
