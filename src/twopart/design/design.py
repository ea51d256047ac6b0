"""A design: formulas, and what they learned from the fitted rows."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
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
from twopart.design.moments import column_moments
from twopart.errors import DataError, FormulaError, LimitError, warn
from twopart.tables import label, ordered_levels, read_table, row_label


def _part_matrix(maker: ColumnMaker, formula: PartFormula) -> PartMatrix:
    couplings = []
    for source, name, rest in formula.couplings:
        if not rest:
            couplings.append(Coupling(source, name))
            continue
        # Beside a plain part() term, a category's first level is the reference.
        beside = any(other == source and not by for other, _, by in formula.couplings)
        for term in maker.columns(((), rest) if beside else (rest,))[beside:]:
            for column, values in zip(term.names, term.dense().T, strict=True):
                couplings.append(Coupling(source, f"part({source}):{column}", values))
    offset = sum(map(maker.numbers, formula.offsets)) if formula.offsets else None
    return PartMatrix(tuple(maker.columns(formula.terms)), tuple(couplings), offset)  # type: ignore[arg-type]


def combined_levels(frame: pd.DataFrame, by: Any) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Each row's code among the combinations of these columns that occur, in order."""
    codes = np.zeros(len(frame), dtype=np.int64)
    levels: list[tuple[Any, ...]] = [()]
    for name in by:
        own, values = ordered_levels(frame[name])
        codes, cells = pd.factorize(codes * len(values) + own, sort=True)
        levels = [(*levels[k // len(values)], values[k % len(values)]) for k in cells.tolist()]
    return codes, levels


def refuse_gaps(frame: pd.DataFrame) -> None:
    for name, gaps in frame.isna().items():
        if gaps.any():
            raise DataError(
                f"Column {name!r} is missing in {row_label(frame, int(gaps.argmax()))}. "
                "Fill it in, or remove the row."
            )


@dataclass(frozen=True)
class Design:
    formulas: Formulas
    weights_column: str | None
    # Category levels, group levels, the kind of each column and the state of each transform.
    memory: dict[str, Any]

    @property
    def categories(self) -> list[str]:
        """The columns that are used as categories or groups."""
        return [name for name, role in self.memory["roles"].items() if role == "label"]

    def read(
        self,
        source: Any,
        *,
        groups: bool = True,
        extra: Any = (),
        weighted: bool = False,
        sheet: Any = None,
    ) -> pd.DataFrame:
        """New rows, read as the fitted ones were. None is dropped, so none may be incomplete."""
        needed = [*self.formulas.predictors, *(self.formulas.grouping_columns if groups else ())]
        roles = self.memory["roles"]
        frame = read_table(
            source,
            [*needed, *extra],
            optional=[self.weights_column] if self.weights_column and weighted else [],
            numbers=[name for name in roles if roles[name] == "number"]
            + [self.weights_column or ""],
            labels=[*self.categories, *extra],
            sheet=sheet,
        )
        if not len(frame):
            raise DataError("The table has no rows.")
        refuse_gaps(frame)
        return frame

    def _part(self, maker: ColumnMaker, name: str) -> PartMatrix:
        formula, redundant = self.formulas.parts[name], self.memory["redundant exposures"]
        if formula.exposures and maker.learning:
            # An exposure that is constant, or set by the other terms, has nothing to add to a gate.
            try:
                column_moments(name, _part_matrix(maker, formula), np.ones(len(maker.frame)))
            except DataError:
                redundant.append(name)
        if name in redundant:
            formula = replace(formula, terms=formula.terms[: -formula.exposures])
        return _part_matrix(maker, formula)

    def matrices(self, frame: pd.DataFrame, learning: bool = False) -> Matrices:
        maker = ColumnMaker(frame, self.memory, learning)
        parts = {name: self._part(maker, name) for name in self.formulas.parts}
        sets: dict[tuple[str, ...], dict[Any, list[GroupEffect]]] = {}
        for part in self.formulas.texts:
            for position, group in enumerate(self.formulas.parts[part].groups):
                by = next((known for known in sets if set(known) == set(group.by)), group.by)
                for term in maker.columns(group.terms):
                    for column, values in zip(term.names, term.dense().T, strict=True):
                        key = group.tie or (part, position, None if group.correlated else column)
                        effect = GroupEffect(part, column, None if column == INTERCEPT else values)
                        sets.setdefault(by, {}).setdefault(key, []).append(effect)
        groupings = (self._grouping(frame, by, list(own.values())) for by, own in sets.items())
        return Matrices(len(frame), parts, tuple(groupings))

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
        if max(map(len, sets)) > limits.CORRELATED_EFFECTS:
            raise LimitError(
                f"At most {limits.CORRELATED_EFFECTS} effects of {name} may be correlated. "
                f"Write (… || {name}) to leave them independent."
            )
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


def complete_rows(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Drop the rows with a missing value, and say so."""
    if not len(frame):
        raise DataError("The table has no rows. It needs a header and at least one row of data.")
    gaps = frame.isna().to_numpy()
    if not gaps.any():
        return frame, ()
    dropped = gaps.any(axis=1)
    counts = ", ".join(f"{n} ({c:,})" for n, c in zip(frame, gaps.sum(axis=0), strict=True) if c)
    if dropped.all():
        raise DataError(f"No row is complete: values are missing in {counts}. Fill some in.")
    note = (
        f"{dropped.sum():,} of {len(frame):,} rows dropped for missing values in {counts}; "
        f"the first is {row_label(frame, int(dropped.argmax()))}."
    )
    warn(note)
    return frame[~dropped], (note,)


def positive_weights(frame: pd.DataFrame, weights: str) -> pd.DataFrame:
    given = frame[weights].to_numpy(float)
    if (wrong := ~np.isfinite(given) | (given < 0)).any() or not given.any():
        raise DataError(
            f"The weight {weights!r} is {label(given[wrong.argmax()])} in "
            f"{row_label(frame, int(wrong.argmax()))}. Weights count how often each row "
            "occurred, so they are finite, not negative, and not all zero."
        )
    return frame[given > 0]


def learn_design(
    formulas: Formulas,
    source: Any,
    *,
    weights: str | None = None,
    sheet: Any = None,
    outcome: bool = True,
) -> Learned:
    roles = dict(formulas.roles)
    if outcome:
        roles |= dict.fromkeys([*formulas.outcome_columns, *filter(None, [weights])], "number")
    frame = read_table(
        source,
        roles,
        numbers=[name for name in roles if roles[name] == "number"],
        labels=[name for name in roles if roles[name] == "label"],
        sheet=sheet,
    )
    frame, notes = complete_rows(frame)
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
    return Learned(design, frame, design.matrices(frame, learning=True), notes)
