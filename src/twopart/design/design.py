"""A design: formulas, and what they learned from the fitted rows."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.design.aliases import Aliases, find_aliases
from twopart.design.columns import ColumnMaker, match_labels
from twopart.design.formulas import Formulas, PartFormula
from twopart.design.matrices import (
    INTERCEPT,
    Coupling,
    GroupEffect,
    Grouping,
    Matrices,
    PartMatrix,
)
from twopart.design.moments import column_moments, repeats
from twopart.errors import DataError, FormulaError, LimitError, listed, warn
from twopart.tables import Source, combined_levels, complete_rows, label, refuse_gaps, row_label


def _part_matrix(maker: ColumnMaker, formula: PartFormula) -> PartMatrix:
    couplings = []
    for source, name, rest in formula.couplings:
        if not rest:
            couplings.append(Coupling(source, name))
            continue
        # Beside a plain part() term, a category's first level is the reference.
        beside = any(other == source and not by for other, _, by in formula.couplings)
        for term in maker.columns(((), rest) if beside else (rest,))[beside:]:
            for column, values in zip(term.names, maker.written_out(term), strict=True):
                couplings.append(Coupling(source, f"part({source}):{column}", values))
    offset = sum(map(maker.numbers, formula.offsets)) if formula.offsets else None
    return PartMatrix(tuple(maker.columns(formula.terms)), tuple(couplings), offset)  # type: ignore[arg-type]


def _refuse_correlations(count: int, grouping: str) -> None:
    if count > limits.CORRELATED_EFFECTS:
        raise LimitError(
            f"At most {limits.CORRELATED_EFFECTS} effects of {grouping} may be correlated. Write "
            f"(… || {grouping}) to leave them independent, or for a category g, (1 | {grouping}:g)."
        )


@dataclass(frozen=True)
class Design:
    formulas: Formulas
    weights_column: str | None
    # Category levels, group levels, the kind of each column, the state of each transform, and
    # each part's aliased columns.
    memory: dict[str, Any]

    @property
    def categories(self) -> list[str]:
        """The columns that are used as categories or groups."""
        return [name for name, role in self.memory["roles"].items() if role == "label"]

    @property
    def aliases(self) -> dict[str, Aliases]:
        return {part: Aliases(**own) for part, own in self.memory.get("aliases", {}).items()}

    def held_groupings(self, variable: str) -> list[frozenset[str]]:
        """The groupings made with the variable in which a row stays when the variable is set.

        Such a grouping holds noise, like the plots of `trt + (1 | block/trt)`. Only one that stands
        in for a category's main effect holds the effect itself, and follows the category.
        """
        alone, parts = frozenset([variable]), self.formulas.parts.values()
        by_part = [(part, [frozenset(group.by) for group in part.groups]) for part in parts]
        made_with = list(dict.fromkeys(by for _, own in by_part for by in own if variable in by))
        if variable not in self.formulas.predictors and alone not in made_with:
            # Of site:block and site:block:plot, it is the coarser that tells blocks apart.
            return [by for by in made_with if any(other < by for other in made_with)]
        carries = any(alone in own and not part.has_main_effect(variable) for part, own in by_part)
        return [
            by for by in made_with if not (by == alone and carries and variable in self.categories)
        ]

    def read(
        self, source: Source, *, groups: bool = True, extra: Any = (), weighted: bool = False
    ) -> pd.DataFrame:
        """New rows, read as the fitted ones were. None is dropped, so none may be incomplete."""
        needed = [*self.formulas.predictors, *(self.formulas.grouping_columns if groups else ())]
        weights = [self.weights_column] if self.weights_column and weighted else []
        roles = dict.fromkeys(extra, "label") | self.memory["roles"]
        # A frame to predict is made row by row, and its caller expects an answer for each.
        frame, _ = replace(source, margins=source.is_file).read(
            [*needed, *extra],
            optional=weights,
            roles=roles | dict.fromkeys(weights, "number"),
        )
        if not len(frame):
            raise DataError("The table has no rows.")
        refuse_gaps(frame)
        return positive_weights(frame, weights[0]) if weights and weights[0] in frame else frame

    def _learn_part(self, maker: ColumnMaker, name: str) -> None:
        formula, rows = self.formulas.parts[name], len(maker.frame)
        matrix = _part_matrix(maker, formula)
        if formula.exposures:
            # An exposure that is constant, or set by the other terms, has nothing to add to a gate.
            width = sum(len(term.names) for term in matrix.terms)
            found = repeats(matrix, column_moments(matrix, np.ones(rows)))
            if any(repeat.column >= width - formula.exposures for repeat in found):
                self.memory["redundant exposures"].append(name)
                matrix = _part_matrix(maker, self._formula(name))
        structural = maker.structural([n for term in matrix.terms for n in term.names])
        if aliases := find_aliases(matrix, structural, rows):
            self.memory.setdefault("aliases", {})[name] = asdict(aliases)

    def _formula(self, name: str) -> PartFormula:
        formula = self.formulas.parts[name]
        if name in self.memory["redundant exposures"]:
            return replace(formula, terms=formula.terms[: -formula.exposures])
        return formula

    def _learn(self, maker: ColumnMaker) -> None:
        for slip in self.formulas.slips:
            if slip.if_number and maker.is_number(slip.if_number):
                raise FormulaError(slip.message)
        twins: dict[Any, str] = {}  # parts often share their terms
        for name, formula in self.formulas.parts.items():
            twin = twins.setdefault(formula.terms, name)
            if twin == name or formula.exposures:
                self._learn_part(maker, name)
            elif twin in self.aliases:
                self.memory["aliases"][name] = self.memory["aliases"][twin]

    def matrices(
        self,
        frame: pd.DataFrame,
        learning: bool = False,
        members: Mapping[frozenset[str], pd.DataFrame] | None = None,
    ) -> Matrices:
        """`members` has other rows to take some groupings' levels from, by their columns."""
        maker = ColumnMaker(frame, self.memory, learning)
        if learning:
            self._learn(maker)
        parts = {name: _part_matrix(maker, self._formula(name)) for name in self.formulas.parts}
        parts |= {name: aliases.apply(parts[name]) for name, aliases in self.aliases.items()}
        sets: dict[tuple[str, ...], dict[Any, list[GroupEffect]]] = {}
        for part in self.formulas.texts:
            for position, group in enumerate(self.formulas.parts[part].groups):
                by = next((known for known in sets if set(known) == set(group.by)), group.by)
                for term in maker.columns(group.terms):
                    _refuse_correlations(len(term.names) * group.correlated, ":".join(by))
                    for column, values in zip(term.names, maker.written_out(term), strict=True):
                        key = group.tie or (part, position, None if group.correlated else column)
                        effect = GroupEffect(part, column, None if column == INTERCEPT else values)
                        sets.setdefault(by, {}).setdefault(key, []).append(effect)
        groupings = (
            self._grouping((members or {}).get(frozenset(by), frame), by, list(own.values()))
            for by, own in sets.items()
        )
        return Matrices(len(frame), parts, tuple(groupings))

    def alias_notes(self) -> list[str]:
        by_columns: dict[str, list[str]] = {}
        for part, aliases in self.aliases.items():
            by_columns.setdefault(listed(aliases.dropped), []).append(part)
        return [
            f"Left out of {' and '.join(parts)}, since some combinations never occur and these "
            f"columns follow from the others: {columns}."
            for columns, parts in by_columns.items()
        ]

    def _grouping(
        self, frame: pd.DataFrame, by: tuple[str, ...], sets: list[list[GroupEffect]]
    ) -> Grouping:
        name = ":".join(by)
        labels = [effect.label for correlated in sets for effect in correlated]
        if len(set(labels)) < len(labels):
            twice = next(each for each in labels if labels.count(each) > 1)
            raise FormulaError(
                f"{twice} varies by {name} in two terms. Remove one; (0 + x | {name}) is a slope "
                "with no intercept."
            )
        _refuse_correlations(max(map(len, sets)), name)
        if any(column not in frame for column in by):  # predictions that need no known group
            codes, present = np.zeros(len(frame), dtype=np.int64), [""]
        else:
            codes, found = combined_levels(frame, by)
            escape = ":" if len(by) == 1 else "::"  # keeps a:b with c apart from a with b:c
            present = [":".join(label(v).replace(":", escape) for v in each) for each in found]
        if name not in self.memory["groups"] and len(present) > limits.GROUP_LEVELS:
            raise LimitError(
                f"{name} has {len(present):,} groups; the limit is {limits.GROUP_LEVELS:,}."
            )
        levels = self.memory["groups"].setdefault(name, present)
        if levels is not present:
            places = match_labels(present, levels)
            places[places < 0] = len(levels) + np.arange((places < 0).sum())
            codes = places[codes]
        return Grouping(name, tuple(levels), codes.astype(np.int32), tuple(map(tuple, sets)))

    def outcome(self, frame: pd.DataFrame) -> np.ndarray:
        value = self.formulas.outcome.evaluate(dict(frame.items()), self.memory["transforms"])
        try:
            return np.array(value, dtype=float).reshape(len(frame))
        except (TypeError, ValueError):
            text = self.formulas.outcome.text
            raise FormulaError(f"The outcome {text} must give one number for each row.") from None

    def weights(self, frame: pd.DataFrame) -> np.ndarray:
        if self.weights_column is None or self.weights_column not in frame:
            return np.ones(len(frame))
        return frame[self.weights_column].to_numpy(float)

    def to_json(self) -> Any:
        return json.loads(json.dumps(self.memory, default=lambda value: value.tolist()))

    @classmethod
    def from_json(cls, formulas: Formulas, weights: str | None, memory: Any) -> "Design":
        def restored(value: Any) -> Any:  # JSON's keys are text, and poly() counts with its own
            if isinstance(value, list) and np.ndim(value) > 1:
                return np.array(value)
            if not isinstance(value, dict):
                return value
            return {int(k) if k.isdigit() else k: restored(v) for k, v in value.items()}

        return cls(formulas, weights, memory | {"transforms": restored(memory["transforms"])})


@dataclass(frozen=True)
class Learned:
    design: Design
    data: pd.DataFrame  # the rows kept
    matrices: Matrices
    notes: tuple[str, ...]


def positive_weights(frame: pd.DataFrame, weights: str) -> pd.DataFrame:
    given = frame[weights].to_numpy(float)
    if (wrong := ~np.isfinite(given) | (given < 0)).any() or not given.any():
        raise DataError(
            f"The weight {weights!r} is {label(given[wrong.argmax()])} in "
            f"{row_label(frame, int(wrong.argmax()))}. Weights count how often each row "
            "occurred, so they are finite, not negative, and not all zero."
        )
    return frame[given > 0]


def read_rows(
    formulas: Formulas, source: Source, weights: str | None, outcome: bool = True, extra: Any = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The model's columns and `extra` labels, with any incomplete rows still in; and notes."""
    for slip in formulas.slips:
        if slip.if_number is None:
            raise FormulaError(slip.message)
    outcomes = formulas.outcome_columns if outcome else []
    if outcomes and set(outcomes) <= set(formulas.predictors):
        raise FormulaError(f"The outcome {formulas.outcome.text} cannot also be a predictor.")
    roles = dict(formulas.roles)
    roles |= dict.fromkeys([*outcomes, *filter(None, [weights])], "number")
    roles |= {name: "label" for name in extra if name not in roles}
    return source.read(roles, roles=roles, outcomes=outcomes)


def learn_design(
    formulas: Formulas, data: Any, *, weights: str | None = None, outcome: bool = True
) -> Learned:
    """Without the outcome, as when it is about to be simulated, the weights need not be there."""
    frame, notes = read_rows(formulas, Source.of(data), weights if outcome else None, outcome)
    frame, dropped = complete_rows(frame)
    if outcome and weights:
        frame = positive_weights(frame, weights)
    kinds = {
        name: role or ("number" if frame[name].dtype.kind in "biuf" else "label")
        for name, role in formulas.roles.items()
    }
    memory = {
        "levels": {},
        "groups": {},
        "transforms": {},
        "redundant exposures": [],
        "roles": kinds,
    }
    design = Design(formulas, weights, memory)
    matrices = design.matrices(frame, learning=True)
    for note in design.alias_notes():
        warn(note)
    return Learned(design, frame, matrices, (*notes, *dropped, *design.alias_notes()))
