"""A design: a model, and what it learned from the fitted rows. It lays out any other rows alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twopart.columns.aliases import find_aliases
from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import INTERCEPT, Coupling, PartMatrix
from twopart.design.specification import Specification
from twopart.design.state import DesignState
from twopart.errors import DataError, FormulaError, listed
from twopart.families import Observations
from twopart.formulas.expressions import Expression
from twopart.formulas.formulas import Formulas, PartFormula
from twopart.tables import Source, refuse_gaps, row_label
from twopart.terms import Layout, NamedTerm, Term
from twopart.terms.constants import Constant
from twopart.terms.exposed import ExposedDispersion
from twopart.terms.fixed import Fixed
from twopart.terms.groups import Members, group_terms


def _part_matrix(maker: ColumnMaker, formula: PartFormula) -> PartMatrix:
    couplings = []
    for source, name, rest in formula.couplings:
        if not rest:
            couplings.append(Coupling(source, name))
            continue
        # Beside a plain part() term, a category's first level is the reference.
        beside = any(other == source and not by for other, _, by in formula.couplings)
        for term in maker.columns(((), rest))[1:] if beside else maker.columns((rest,)):
            for column, values in zip(term.names, maker.written_out(term), strict=True):
                couplings.append(Coupling(source, f"part({source}):{column}", values))
    offset = np.sum(list(map(maker.numbers, formula.offsets)), axis=0) if formula.offsets else None
    return PartMatrix(tuple(maker.columns(formula.terms)), tuple(couplings), offset)


@dataclass(frozen=True)
class Design:
    model: Specification
    state: DesignState

    @property
    def formulas(self) -> Formulas:
        return self.model.formulas

    @property
    def categories(self) -> list[str]:
        """The columns that are used as categories or groups."""
        return [name for name, role in self.state.roles.items() if role == "label"]

    def held_groupings(self, variable: str) -> list[frozenset[str]]:
        """The groupings made with the variable in which a row stays when the variable is set.

        Such a grouping holds noise, like the plots of `trt + (1 | block/trt)`. Only one that stands
        in for a category's main effect holds the effect itself, and follows the category.
        """
        alone, parts = frozenset([variable]), self.formulas.parts.values()
        by_part = [(part, list(map(frozenset, part.groupings()))) for part in parts]
        made_with = list(dict.fromkeys(by for _, own in by_part for by in own if variable in by))
        if variable not in self.formulas.predictors and alone not in made_with:
            # Of site:block and site:block:plot, it is the coarser that tells blocks apart.
            return [by for by in made_with if any(other < by for other in made_with)]
        carries = any(alone in own and not part.has_main_effect(variable) for part, own in by_part)
        return [
            by for by in made_with if not (by == alone and carries and variable in self.categories)
        ]

    def read(
        self,
        source: Source,
        *,
        groups: bool = True,
        extra: Any = (),
        weighted: bool = False,
        observed: bool = False,
        given: Any = (),
        numbers: Any = (),
    ) -> pd.DataFrame:
        """New rows, read as the fitted ones were. None is dropped, so none may be incomplete."""
        outcome, needed = self.model.outcome, [*self.formulas.predictors]
        needed += self.formulas.grouping_columns if groups else []
        weights = outcome.weights_column if weighted else None
        optional = [
            *filter(None, [weights, outcome.trials_column]),
            *(n for n in needed if n in given),
        ]
        roles = (
            dict.fromkeys([*extra], "label") | dict.fromkeys(optional, "number") | self.state.roles
        )
        needed = [*(name for name in needed if name not in given), *numbers]
        roles |= dict.fromkeys(numbers, "number")
        if observed:
            own = {
                n: role for n, role in outcome.roles(True).items() if n != outcome.weights_column
            }
            needed, roles = [*needed, *own], roles | own
        # A frame to predict is made row by row, and its caller expects an answer for each.
        frame, _ = replace(source, margins=source.is_file).read(
            [*needed, *extra], optional=optional, roles=roles
        )
        if not len(frame):
            raise DataError("The table has no rows.")
        if observed and outcome.censoring.upper:
            frame = outcome.censoring.with_blank_bounds(frame, source.blanks)[0]
        refuse_gaps(frame)
        if outcome.exposure in frame and (none := (frame[outcome.exposure] <= 0).to_numpy()).any():
            place = row_label(frame, int(none.argmax()))
            raise DataError(
                f"The exposure {outcome.exposure!r} is not positive in {place}. With none, the "
                "outcome is 0 for certain; ask about the other rows."
            )
        return self.model.outcome.with_weight(frame) if weights and weights in frame else frame

    def observations(self, frame: pd.DataFrame, learning: bool = False) -> Observations:
        return self.model.outcome.observations(frame, self.state, learning)

    def maker(self, frame: pd.DataFrame) -> ColumnMaker:
        return ColumnMaker(frame, self.state.columns)

    def layout(
        self, frame: pd.DataFrame, learning: bool = False, members: Members | None = None
    ) -> Layout:
        """`members` has other rows to take some groupings' levels from, by their columns."""
        maker = ColumnMaker(frame, self.state.columns, learning)
        if learning:
            self._learn(maker)
        parts = {name: _part_matrix(maker, own) for name, own in self.formulas.parts.items()}
        parts |= {name: aliases.apply(parts[name]) for name, aliases in self.state.aliases.items()}
        terms = [self._own_term(name, parts, len(frame)) for name in self.model.family.parts]
        if self.model.log_exposure and (power := self.model.family.body.exposure_power):
            logs = np.sum(list(map(maker.numbers, self.model.log_exposure)), axis=0)
            if learning:
                self.state.typical_log_exposure = float(
                    np.average(logs, weights=self.model.outcome.row_weights(frame))
                )
            terms.append(ExposedDispersion(logs - self.state.typical_log_exposure, power))
        terms += group_terms(self.formulas, maker, self.state.groups, members or {})
        for part in self.formulas.texts:
            for call in self.formulas.parts[part].calls:
                held = (members or {}).get(frozenset(call.grouping))
                own = maker if held is None else self.maker(held)
                terms.append(self._named_term(part, call.expression, own))
        return Layout(len(frame), parts, tuple(terms), self.model.outcome.totals(frame))

    def _named_term(self, part: str, call: Expression, maker: ColumnMaker) -> Term:
        state = self.state.named_terms.setdefault(f"{part}: {call.text}", {})
        return NamedTerm.KINDS[str(call.function)].build(part, call, maker, state)

    def _own_term(self, name: str, parts: dict[str, PartMatrix], rows: int) -> Term:
        """A part that is just one number is a constant, if the family has a name for that."""
        part = self.model.family.parts[name]
        if part.role != "scalar":
            formula, columns = self.formulas.parts[name], parts[name].names
            others = formula.offsets or formula.couplings or formula.groups or formula.calls
            if others or columns != [INTERCEPT] or not part.constant_name:
                return Fixed(name, parts)
        return Constant(part, self.model.family.links[name], rows)

    def _learn(self, maker: ColumnMaker) -> None:
        for slip in self.formulas.slips:
            if slip.if_number and maker.is_number(slip.if_number):
                raise FormulaError(slip.message)
        twins: dict[Any, str] = {}  # parts often share their terms
        for name, formula in self.formulas.parts.items():
            twin = twins.setdefault(formula.terms, name)
            if twin == name:
                self._learn_part(maker, name)
            elif twin in self.state.aliases:
                self.state.aliases[name] = self.state.aliases[twin]

    def _learn_part(self, maker: ColumnMaker, name: str) -> None:
        formula, rows = self.formulas.parts[name], len(maker.frame)
        matrix = _part_matrix(maker, formula)
        structural = maker.structural([n for term in matrix.terms for n in term.names])
        if aliases := find_aliases(matrix, structural, rows):
            self.state.aliases[name] = aliases

    def alias_notes(self) -> list[str]:
        by_columns: dict[str, list[str]] = {}
        for part, aliases in self.state.aliases.items():
            by_columns.setdefault(listed(aliases.dropped), []).append(part)
        return [
            f"Left out of {' and '.join(parts)}, since some combinations never occur and these "
            f"columns follow from the others: {columns}."
            for columns, parts in by_columns.items()
        ]
