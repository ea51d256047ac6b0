"""Reading formulas: each part's fixed terms, offsets, couplings and group terms."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from formulaic import Formula
from formulaic.errors import FormulaicError

from twopart import limits
from twopart.design.expressions import Expression, column, expression
from twopart.errors import FormulaError, LimitError, choices

Term = tuple[Expression, ...]  # a product; the intercept is the empty one


@dataclass(frozen=True)
class GroupTerm:
    terms: tuple[Term, ...]
    by: tuple[str, ...]
    tie: str | None  # terms of one grouping with the same tie are correlated
    correlated: bool


@dataclass(frozen=True)
class PartFormula:
    terms: tuple[Term, ...] = ()
    offsets: tuple[Expression, ...] = ()
    # The part referred to, the coefficient's name (none in an offset), and what multiplies it.
    couplings: tuple[tuple[str, str | None, Term], ...] = ()
    groups: tuple[GroupTerm, ...] = ()
    exposures: int = 0  # so many of the last terms are the level's offsets, added by default

    def expressions(self) -> Iterator[Expression]:
        varying = [term for group in self.groups for term in group.terms]
        for term in (*self.terms, *varying, *(rest for *_, rest in self.couplings)):
            yield from term


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    if not isinstance(name, str) or not name or "`" in name or "\\" in name:
        raise FormulaError(f"The column name {name!r} cannot stand in a formula. Rename it.")
    plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return name if plain and not keyword.iskeyword(name) else f"`{name}`"


def _split(text: str, marks: str) -> list[str]:
    """The pieces between marks that are outside brackets and quotes, with the marks in between."""
    pieces, depth, start = [], 0, 0
    for match in re.finditer(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if depth < 0 or match[0] in ("`", '"', "'"):
            raise FormulaError(f"The formula {text!r} has an unmatched {match[0]}.")
        if depth == 0 and match[0] in marks:
            pieces += [text[start : match.start()].strip(), match[0]]
            start = match.end()
    if depth:
        raise FormulaError(f"The formula {text!r} has a bracket that is not closed.")
    return [*pieces, text[start:].strip()]


def _most_terms(text: str) -> float:
    """A bound on what the text expands to, found without expanding it."""
    if len(pieces := _split(text, "+-")[::2]) > 1:
        return sum(map(_most_terms, pieces))
    pieces = _split(text.replace("**", "^"), "*:/^")
    inner = pieces[0].startswith("(") and pieces[0].endswith(")")
    count = _most_terms(pieces[0][1:-1]) if inner and pieces[0].count("(") < 200 else 1.0
    for mark, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        other = _most_terms(piece)
        if mark == "^":
            other = count ** min(int(piece) - 1, 30) / 8 if piece.isdigit() else 1.0
        count = min(1e9, count * other * (mark != "/") + (count + other) * (mark in "*/"))
    return count


def _terms(text: str) -> tuple[Term, ...]:
    if _most_terms(text) > limits.FORMULA_TERMS:
        raise LimitError(f"A formula may expand to at most {limits.FORMULA_TERMS:,} terms.")
    try:
        parsed = list(Formula(text))
    except (FormulaicError, SyntaxError, ValueError, RecursionError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise FormulaError(
            f"Cannot read the formula {text!r}: {reason} Join terms with +, and put awkward "
            "names in `backticks`."
        ) from None
    makers = {"lookup": column, "python": expression, "literal": expression}
    return tuple(
        tuple(makers[f.eval_method.value](f.expr) for f in term.factors if f.expr != "1")
        for term in parsed
    )


def _group_terms(text: str) -> list[GroupTerm]:
    pieces = _split(text[1:-1], "|")[::2]
    if len(pieces) > 3 or not pieces[0] or not pieces[-1]:
        raise FormulaError(f"Cannot read the group term {text}. Write it like (1 + x | group).")
    tie = pieces[1] if len(pieces) == 3 else None
    groups = []
    for factors in _terms(f"0 + {pieces[-1]}"):
        trees = [(factor.argument_of("C") or factor).tree for factor in factors]
        names = [tree.id for tree in trees if isinstance(tree, ast.Name)]
        if not names or len(names) < len(trees):
            raise FormulaError(f"In {text}, only columns may follow the bar: g, a:b or a/b.")
        groups.append(GroupTerm(_terms(pieces[0]), tuple(names), tie or None, tie != ""))
    if not groups or not groups[0].terms:
        raise FormulaError(f"The group term {text} is empty. Write it like (1 | group).")
    return groups


def _source(factor: Expression) -> str | None:
    inside = factor.argument_of("part")
    return inside.text.strip("'\" ") if inside else None


@lru_cache(maxsize=256)
def _parse(text: str) -> PartFormula:
    pieces, fixed, groups = ["+", *_split(text, "+-")], "", []
    for position, (sign, piece) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        if not piece and (position or len(pieces) == 2):
            raise FormulaError(f"The formula {text!r} lacks a term. A constant is written 1.")
        if sign == "+" and piece[:1] + piece[-1:] == "()" and len(_split(piece[1:-1], "|")) > 1:
            groups += _group_terms(piece)
        elif "|" in re.sub(r"`[^`]*`|\w\(.*\)", "", piece):
            raise FormulaError(f"In {text!r}, a group term must stand alone, like + (1 | group).")
        elif piece:
            fixed += f" {sign} {piece}"
    terms, offsets = [], []
    couplings: list[tuple[str, str | None, Term]] = []
    for term in _terms(fixed.removeprefix(" + ") or "1"):
        sources = [source for factor in term if (source := _source(factor))]
        if len(term) == 1 and (inside := term[0].argument_of("offset")):
            if source := _source(inside):
                couplings.append((source, None, ()))
            else:
                offsets.append(inside)
        elif len(sources) == 1:
            name = ":".join(factor.text for factor in term)
            couplings.append((sources[0], name, tuple(f for f in term if not _source(f))))
        else:
            terms.append(term)
    return PartFormula(tuple(terms), tuple(offsets), tuple(couplings), tuple(groups))


def _default_gate(level: PartFormula, hurdle: bool) -> PartFormula:
    known = {tuple(factor.text for factor in term) for term in level.terms}
    added = tuple((each,) for each in level.offsets if hurdle and (each.text,) not in known)
    return replace(level, terms=level.terms + added, offsets=(), couplings=(), exposures=len(added))


def _describe(part: PartFormula) -> str:
    def listed(terms: tuple[Term, ...]) -> list[str]:
        named = [":".join(_written(factor) for factor in term) for term in terms if term]
        return named or ["1"] if () in terms else ["0", *named]

    pieces = listed(part.terms)
    for group in part.groups:
        bar = f"| {group.tie} |" if group.tie else "|" if group.correlated else "||"
        varying = ["1", *listed(group.terms)] if len(group.terms) > 1 else listed(group.terms)
        varying = varying if () in group.terms else listed(group.terms)
        pieces.append(f"({' + '.join(varying)} {bar} {':'.join(map(quote, group.by))})")
    return " + ".join(pieces)


def _written(factor: Expression) -> str:
    bare = isinstance(factor.tree, ast.Name) and factor.tree.id == factor.text
    return quote(factor.text) if bare else factor.text


class Formulas:
    """`others` gives every other part of the family its formula, or None for the default."""

    def __init__(self, formula: str, others: Mapping[str, str | None], *, hurdle: bool) -> None:
        for each in (formula, *(text for text in others.values() if text is not None)):
            if not isinstance(each, str):
                raise FormulaError(f'A formula is text, such as "y ~ x", and not {each!r}.')
            if len(each) > limits.FORMULA_CHARACTERS:
                raise LimitError(f"A formula may have {limits.FORMULA_CHARACTERS:,} characters.")
        sides = _split(formula, "~")
        if len(sides) != 3 or not sides[0] or not sides[2]:
            raise FormulaError(f'The formula {formula!r} must be "outcome ~ terms", as in "y ~ x".')
        left = _terms(f"0 + {sides[0]}") if len(_split(sides[0], "+-*/:|")) == 1 else ()
        if len(left) != 1 or len(left[0]) != 1:
            raise FormulaError(f"The outcome must be one column, or I({sides[0]}) to compute it.")
        self.outcome = left[0][0]
        self.texts = {"level": sides[2]}
        parts = {"level": _parse(sides[2])}
        for name, text in others.items():
            if text is None and name != "dispersion":
                parts[name] = _default_gate(parts["level"], hurdle)
                self.texts[name] = _describe(parts[name])
                continue
            given = _split("1" if text is None else text, "~")
            if len(given) > 3 or given[:-2] not in ([], [""], [name]):
                raise FormulaError(f"The formula for {name} takes terms alone: {given[-1]!r}.")
            self.texts[name], parts[name] = given[-1], _parse(given[-1])
        self.parts = {name: parts[name] for name in _in_order(parts)}
        self.grouping_columns = list(
            dict.fromkeys(name for p in parts.values() for group in p.groups for name in group.by)
        )
        self.roles = self._roles(parts)
        self.outcome_columns = list(self.outcome.roles())
        if not self.outcome_columns:
            raise FormulaError(f"The outcome {self.outcome.text} names no column.")

    def _roles(self, parts: dict[str, PartFormula]) -> dict[str, str | None]:
        roles: dict[str, str | None] = {}
        for part in parts.values():
            for factor in part.expressions():
                roles |= {name: roles.get(name) or role for name, role in factor.roles().items()}
            for offset in part.offsets:
                roles |= {name: role or "number" for name, role in offset.roles().items()}
        self.predictors = list(roles)
        return roles | {name: roles.get(name, "label") for name in self.grouping_columns}


def _in_order(parts: dict[str, PartFormula]) -> list[str]:
    needs = {name: [source for source, *_ in part.couplings] for name, part in parts.items()}
    for source in (source for sources in needs.values() for source in sources):
        if source not in parts:
            raise FormulaError(f"This family has no part({source}). {choices(source, parts)}")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise FormulaError(
            f"The parts refer to each other in a cycle: {' → '.join(error.args[1])}. "
            "Remove one part() term."
        ) from None
