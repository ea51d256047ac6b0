"""Reading formulas: each part's fixed terms, offsets, couplings and group terms."""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from twopart import limits
from twopart.errors import FormulaError, LimitError, choices
from twopart.formulas.calls import Call, CallReader
from twopart.formulas.expressions import Expression, quote
from twopart.formulas.products import Product, Slip, closing, expand, pieces_of, split
from twopart.tables.labels import column_key

DOT = "."  # stands for every other column


@dataclass(frozen=True)
class GroupTerm:
    terms: tuple[Product, ...]
    by: tuple[str, ...]
    tie: str | None  # terms of one grouping with the same tie are correlated
    correlated: bool


@dataclass(frozen=True)
class PartFormula:
    terms: tuple[Product, ...] = ()
    offsets: tuple[Expression, ...] = ()
    # The part referred to, the coefficient's name (none in an offset), and what multiplies it.
    couplings: tuple[tuple[str, str | None, Product], ...] = ()
    groups: tuple[GroupTerm, ...] = ()
    calls: tuple[Call, ...] = ()  # the terms that are written like functions
    implied: tuple[Product, ...] = ()  # those of `terms` that only a call brought in
    slips: tuple[Slip, ...] = ()

    @property
    def empty(self) -> bool:
        return not (self.terms or self.offsets or self.couplings or self.groups or self.calls)

    def has_main_effect(self, variable: str) -> bool:
        return any(
            len(term) == 1 and term[0].grouping_columns() == [variable] for term in self.terms
        )

    def expressions(self) -> Iterator[Expression]:
        varying = [term for group in self.groups for term in group.terms]
        for term in (*self.terms, *varying, *(rest for *_, rest in self.couplings)):
            yield from term
        for call in self.calls:
            yield from call.variables

    def groupings(self) -> list[tuple[str, ...]]:
        """The columns behind each term of noise among groups."""
        of_calls = [call.grouping for call in self.calls if call.grouping]
        return [*(group.by for group in self.groups), *of_calls]


def _group_terms(text: str) -> tuple[list[GroupTerm], tuple[Slip, ...]]:
    pieces = split(text[1:-1], "|")[::2]
    if len(pieces) > 3 or not pieces[0] or not pieces[-1]:
        raise FormulaError(f"Cannot read the group term {text}. Write it like (1 + x | group).")
    tie = pieces[1] if len(pieces) == 3 else None
    (varying, slips), groups = expand(pieces[0]), []
    for factors in expand(f"0 + {pieces[-1]}")[0]:
        columns = [factor.grouping_columns() for factor in factors]
        if not columns or not all(columns):
            raise FormulaError(f"In {text}, only columns may follow the bar: g, a:b or a/b.")
        by = tuple(dict.fromkeys(name for own in columns for name in own or ()))
        groups.append(GroupTerm(varying, by, tie or None, tie != ""))
    if not groups or not varying:
        raise FormulaError(f"The group term {text} is empty. Write it like (1 | group).")
    return groups, slips


def _is_group_term(text: str) -> bool:
    bracketed = text.startswith("(") and closing(text, 0) == len(text)
    return bracketed and len(split(text[1:-1], "|")) > 1


def _refuse_bars(text: str, piece: str) -> None:
    if not any("|" in written for written, factor in pieces_of(piece) if factor is None):
        return
    before, *after = split(text, "|")[::2]
    if after and "1" not in split(before, "+")[-1:]:
        raise FormulaError(
            f"In {text!r}, the terms after the bar need a place of their own. If they are the "
            f'gate\'s, as in pscl, keep "{before}" and give zero="{after[-1]}" (--zero). A group '
            f"term is written + (1 | {after[-1]})."
        )
    raise FormulaError(f"In {text!r}, a group term must stand alone, like + (1 | group).")


def _source(factor: Expression) -> str | None:
    inside = factor.argument_of("part")
    return inside.text.strip("'\" ") if inside else None


def _implied(calls: list[Call], terms: list[Product]) -> list[Product]:
    """The fixed terms that calls bring along, unless they are there already."""

    def key(term: Product) -> frozenset[str]:
        return frozenset(ast.dump(factor.tree) for factor in term)

    brought = {key(term): term for call in calls for term in call.implied}
    return [term for own, term in brought.items() if own not in map(key, terms)]


def _refuse_in_product(term: Product, readers: Collection[str]) -> None:
    for factor in (factor for factor in term if factor.function in readers):
        raise FormulaError(
            f"{factor.text} must stand alone, and not in an interaction. For a curve in each level "
            "of a category, write s(x, by=g)."
        )


@lru_cache(maxsize=256)
def _parse(text: str, named_terms: frozenset[CallReader]) -> PartFormula:
    readers = {each.function: each for each in named_terms}
    pieces, fixed = ["+", *split(text, "+-")], ""
    groups: list[GroupTerm] = []
    slips: tuple[Slip, ...] = ()
    for position, (sign, piece) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
        if not piece and (position or len(pieces) == 2):
            raise FormulaError(f"The formula {text!r} lacks a term. A constant is written 1.")
        if sign == "+" and _is_group_term(piece):
            own, found = _group_terms(piece)
            groups, slips = groups + own, slips + found
        elif piece:
            _refuse_bars(text, piece)
            fixed += f" {sign} {piece}"
    terms, offsets, calls = [], [], []
    couplings: list[tuple[str, str | None, Product]] = []
    expanded, found = expand(fixed.removeprefix(" + ") or "1")
    for term in expanded:
        sources = [source for factor in term if (source := _source(factor))]
        if len(term) == 1 and term[0].function in readers:
            calls.append(readers[str(term[0].function)].read(term[0]))
            continue
        _refuse_in_product(term, readers)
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
    implied = _implied(calls, terms)
    return PartFormula(
        tuple(sorted(terms + implied, key=len) if implied else terms),
        tuple(offsets),
        tuple(couplings),
        tuple(groups),
        tuple(calls),
        tuple(implied),
        slips=slips + found,
    )


def follows_level(text: str | None) -> bool:
    """A gate takes the level's terms if it is left out or, as in glmmTMB, is just a dot."""
    return text is None or text.strip("~ ") == DOT


def _describe(part: PartFormula) -> str:
    def listed(terms: tuple[Product, ...]) -> list[str]:
        named = [":".join(factor.written for factor in term) for term in terms if term]
        return named or ["1"] if () in terms else ["0", *named]

    pieces = listed(tuple(term for term in part.terms if term not in part.implied))
    pieces = pieces[bool(part.calls) and pieces == ["1"] :]
    pieces += [call.expression.text for call in part.calls]
    for group in part.groups:
        bar = f"| {group.tie} |" if group.tie else "|" if group.correlated else "||"
        varying = ["1", *listed(group.terms)] if len(group.terms) > 1 else listed(group.terms)
        varying = varying if () in group.terms else listed(group.terms)
        pieces.append(f"({' + '.join(varying)} {bar} {':'.join(map(quote, group.by))})")
    return " + ".join(pieces)


def _outcome(text: str) -> Expression:
    if len(split(text, "|")) > 1:
        raise FormulaError(
            f"The outcome {text} cannot have a bar. Frequencies are given with weights=, totals "
            "with trials=, and censoring with upper=, trace=, top= or cells such as <0.05."
        )
    if text.startswith("cbind("):
        raise FormulaError(
            f"For {text}, make the count of successes the outcome, and name the column of totals "
            "with trials=."
        )
    factors = [factor for written, factor in pieces_of(text) if factor or written.strip()]
    if len(factors) == 1 and factors[0]:
        return factors[0]
    computed = f" To compute it, write I({text})." if len(split(text, "+-*/^")) > 1 else ""
    raise FormulaError(f"If the outcome {text} is one column, write `{text}`.{computed}")


class Formulas:
    """`others` gives every other part of the family its formula, or None for the default.

    Of those, the `gates` default to the level's terms, and the rest to a constant.
    """

    def __init__(
        self,
        formula: str,
        others: Mapping[str, str | None],
        *,
        gates: Collection[str] = (),
        named_terms: frozenset[CallReader] = frozenset(),
    ) -> None:
        for each in (formula, *(text for text in others.values() if text is not None)):
            if not isinstance(each, str):
                raise FormulaError(f'A formula is text, such as "y ~ x", and not {each!r}.')
            if len(each) > limits.FORMULA_CHARACTERS:
                raise LimitError(f"A formula may have {limits.FORMULA_CHARACTERS:,} characters.")
        sides = split(formula, "~")
        if len(sides) != 3 or not sides[0] or not sides[2]:
            raise FormulaError(f'The formula {formula!r} must be "outcome ~ terms", as in "y ~ x".')
        self.outcome = _outcome(sides[0])
        self.texts = {"level": sides[2]}
        parts = {"level": _parse(sides[2], named_terms)}
        for name, text in others.items():
            if name in gates and follows_level(text):
                parts[name] = replace(parts["level"], offsets=(), couplings=())
                self.texts[name] = _describe(parts[name])
                continue
            given = split("1" if text is None else text, "~")
            if len(given) > 3 or given[:-2] not in ([], [""], [name]):
                raise FormulaError(f"The formula for {name} takes terms alone: {given[-1]!r}.")
            self.texts[name], parts[name] = given[-1], _parse(given[-1], named_terms)
        self.parts = {name: parts[name] for name in _in_order(parts)}
        self.grouping_columns = list(
            dict.fromkeys(name for part in parts.values() for by in part.groupings() for name in by)
        )
        self.roles = self._roles(parts)
        self.outcome_columns = list(self.outcome.roles())
        if not self.outcome_columns:
            raise FormulaError(f"The outcome {self.outcome.text} names no column.")

    def set_offsets(self, part: str, offsets: tuple[Expression, ...]) -> None:
        self.parts[part] = replace(self.parts[part], offsets=offsets)
        self.roles = self._roles({name: self.parts[name] for name in self.texts})

    @property
    def measured_column(self) -> str:
        """Of the outcome's columns, the one that may be censored: the first that is only that."""
        own = [name for name in self.outcome_columns if name not in self.roles]
        return (own or self.outcome_columns)[0]

    @property
    def slips(self) -> list[Slip]:
        return [slip for part in self.parts.values() for slip in part.slips]

    def dot_columns(self, columns: list[str], reserved: list[str]) -> list[str]:
        """What a dot stands for: the columns that have no other job."""
        offsets = [n for part in self.parts.values() for each in part.offsets for n in each.roles()]
        removed = {name for slip in self.slips for each in slip.removed for name in each.roles()}
        busy = {*self.grouping_columns, *offsets, *reserved} - removed
        taken = set(map(column_key, [*self.outcome_columns, *busy]))
        return [name for name in columns if column_key(name) not in taken]

    def _roles(self, parts: dict[str, PartFormula]) -> dict[str, str | None]:
        roles: dict[str, str | None] = {}
        for part in parts.values():
            for factor in part.expressions():
                roles |= {name: roles.get(name) or role for name, role in factor.roles().items()}
            for offset in part.offsets:
                roles |= {name: role or "number" for name, role in offset.roles().items()}
        self.predictors = list(roles)
        for name, role in (pair for p in parts.values() for c in p.calls for pair in c.roles):
            roles[name] = roles.get(name) or role
        return roles | {name: roles.get(name, "label") for name in self.grouping_columns}


def with_dot_as(text: str, columns: list[str]) -> str:
    listed = " + ".join(map(quote, columns)) or "1"
    alone = text.rpartition("~")[2].strip() == DOT
    own = listed if alone else f"({listed})"
    return "".join(
        own if factor and written == DOT else written for written, factor in pieces_of(text)
    )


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
