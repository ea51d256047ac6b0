"""The outcome of a model, and the columns that go with it: frequencies, totals and limits."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.design.censoring import Censoring
from twopart.design.state import DesignState
from twopart.errors import DataError, FormulaError, ModelError, warn
from twopart.families import Family, Observations
from twopart.formulas.expressions import Expression
from twopart.tables import label, row_label


@dataclass(frozen=True)
class Outcome:
    expression: Expression
    family: Family
    weights: str | None
    trials: str | int | None  # a column, or the same total for every row
    censoring: Censoring

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str | None):
            raise ModelError("weights must be the name of a column of frequencies.")
        if self.trials is not None and not self.family.body.has_trials:
            raise ModelError(
                f"{self.family.name} takes no trials=. For a count out of a total, use "
                'family="betabinomial" or "binomial".'
            )
        if self.trials is not None and not isinstance(self.trials, str):
            whole = isinstance(self.trials, Real) and float(self.trials).is_integer()
            if not (whole and 1 <= self.trials <= limits.COUNT):
                raise ModelError(
                    f"trials is a column's name or a whole number, 1 or more, not {self.trials!r}."
                )
        if self.family.body.has_trials and self.trials is None:
            raise ModelError(
                f"{self.family.name} needs the total that each count is out of. Give trials= "
                "(--trials) the name of its column, or a whole number if all rows share one."
            )
        if {self.trials, self.censoring.upper} & set(self.expression.roles()):
            raise ModelError("trials= and upper= must name other columns than the outcome's own.")

    @property
    def trials_column(self) -> str | None:
        return self.trials if isinstance(self.trials, str) else None

    @property
    def companions(self) -> list[str]:
        """The columns that describe the outcome without being part of it."""
        return list(filter(None, [self.weights, self.trials_column, self.censoring.upper]))

    def roles(self, observed: bool) -> dict[str, str]:
        """How to read its columns. An outcome that is about to be simulated needs only totals."""
        if not observed:
            return dict.fromkeys(filter(None, [self.trials_column]), "number")
        roles = dict.fromkeys([*self.expression.roles(), *self.companions], "number")
        return roles | {self.censoring.column: "bounded"}

    def frequencies(self, frame: pd.DataFrame) -> np.ndarray:
        if self.weights is None or self.weights not in frame:
            return np.ones(len(frame))
        return frame[self.weights].to_numpy(float)

    def totals(self, frame: pd.DataFrame) -> np.ndarray | None:
        """None if the family has none, or if new rows come without them."""
        if not isinstance(self.trials, str):
            return None if self.trials is None else np.full(len(frame), float(self.trials))
        if self.trials not in frame:
            return None
        totals = frame[self.trials].to_numpy(float)
        valid = (totals >= 1) & (totals <= limits.COUNT) & (totals == np.floor(totals))
        if not valid.all():
            at = int(valid.argmin())
            raise DataError(
                f"The total {self.trials!r} is {label(totals[at])} in {row_label(frame, at)}. It "
                "counts the cases that were looked at, so it is a whole number, 1 or more."
            )
        return totals

    def counted(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows that say anything: a frequency of 0 does not, and nor does 0 out of 0."""
        kept = self.frequencies(frame) > 0
        if self.trials_column:
            nothing = (frame[self.trials_column] == 0) & (frame[self.censoring.column] == 0)
            kept &= ~nothing.to_numpy()
        return kept

    def counted_rows(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Those rows, and a note on any that are 0 out of 0."""
        if self.weights:
            frame = positive_weights(frame, self.weights)
        if (kept := self.counted(frame)).all():
            return frame, []
        if not kept.any():
            raise DataError(f"The total {self.trials!r} is 0 in every row.")
        note = f"{(~kept).sum():,} rows are 0 out of 0, which says nothing, and were left out."
        warn(note)
        return frame[kept], [note]

    def observations(
        self, frame: pd.DataFrame, state: DesignState, learning: bool = False
    ) -> Observations:
        def worked_out(changed: dict[str, Any]) -> np.ndarray:
            columns = dict(frame.assign(**changed).items()) if changed else dict(frame.items())
            value = self.expression.evaluate(columns, state.columns.transforms)
            try:
                return np.array(value, dtype=float).reshape(len(frame))
            except (TypeError, ValueError):
                text = self.expression.text
                raise FormulaError(
                    f"The outcome {text} must give one number for each row."
                ) from None

        if self.censoring.applies_to(frame):
            lower, upper = self.censoring.bounds(frame, worked_out, self.family, state, learning)
        else:
            lower = upper = worked_out({})
        return Observations(lower, upper, self.frequencies(frame), self.totals(frame))

    def simulated(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that hold these outcomes as exact values."""
        columns = self.expression.solved(values)
        if self.censoring.upper:
            columns[self.censoring.upper] = columns[self.censoring.column]
        return columns

    def describe(self) -> str:
        """For the heading of a model."""
        said = self.expression.text + (f" out of {label(self.trials)}" if self.trials else "")
        details = [
            *self.censoring.describe(),
            *([f"frequencies {self.weights}"] if self.weights else []),
        ]
        return f"{said}, with {' and '.join(details)}" if details else said


def positive_weights(frame: pd.DataFrame, weights: str) -> pd.DataFrame:
    given = frame[weights].to_numpy(float)
    if (wrong := ~np.isfinite(given) | (given < 0)).any() or not given.any():
        raise DataError(
            f"The weight {weights!r} is {label(given[wrong.argmax()])} in "
            f"{row_label(frame, int(wrong.argmax()))}. Weights count how often each row "
            "occurred, so they are finite, not negative, and not all zero."
        )
    return frame[given > 0]
