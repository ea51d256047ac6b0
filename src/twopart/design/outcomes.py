"""The outcome of a model, and the columns that go with it: frequencies, totals and limits."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.design.censoring import Censoring
from twopart.design.state import DesignState
from twopart.design.survey import Survey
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
    survey: Survey
    exposure: str | None  # its column, if it is just one

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str | None):
            raise ModelError("weights must be the name of a column of frequencies.")
        if self.weights and self.survey.weights:
            raise ModelError("Give weights= for frequencies or survey_weights=, and not both.")
        if self.weights and self.survey.strata and not self.survey.cluster:
            raise ModelError("With strata= and frequencies, name the sampling units with cluster=.")
        if {*self.survey.labels, self.weights_column} & set(self.expression.roles()):
            raise ModelError("Weights, clusters and strata must be other columns than the outcome.")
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
    def weights_column(self) -> str | None:
        """Of frequencies, or of survey weights."""
        return self.weights or self.survey.weights

    @property
    def companions(self) -> list[str]:
        """The columns that describe the outcome without being part of it."""
        numbers = self.weights_column, self.trials_column, self.censoring.upper
        return [*filter(None, numbers), *self.survey.labels]

    def roles(self, observed: bool) -> dict[str, str]:
        """How to read its columns. An outcome that is about to be simulated needs only totals."""
        if not observed:
            return dict.fromkeys(filter(None, [self.trials_column]), "number")
        numbers = [name for name in self.companions if name not in self.survey.labels]
        roles = dict.fromkeys([*self.expression.roles(), *numbers], "number")
        return roles | {self.censoring.column: "bounded"}

    def row_weights(self, frame: pd.DataFrame) -> np.ndarray:
        """What each row counts for: its frequency, or its survey weight over their mean."""
        if self.weights_column not in frame:
            return np.ones(len(frame))
        given = frame[self.weights_column].to_numpy(float)
        return given / given[given > 0].mean() if self.survey.weights else given

    def with_weight(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows whose weight is positive."""
        name = self.weights_column
        return positive_weights(frame, name, survey=not self.weights) if name else frame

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

    def _empty_rows(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """By what they are: zeros that could not have been anything else."""
        sizes = {"are 0 out of 0": self.trials_column, "have an exposure of 0": self.exposure}
        return {
            said: ((frame[size] == 0) & (frame[self.censoring.column] == 0)).to_numpy()
            for said, size in sizes.items()
            if size
        }

    def counted(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows that say anything."""
        return ~np.any([self.row_weights(frame) <= 0, *self._empty_rows(frame).values()], axis=0)

    def counted_rows(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Those rows, and notes on the others."""
        frame, notes = self.with_weight(frame), []
        for said, rows in self._empty_rows(frame).items():
            if rows.all():
                raise DataError(f"{self.trials_column or self.exposure!r} is 0 in every row.")
            if rows.any():
                notes.append(f"{rows.sum():,} rows {said}, which says nothing, and were left out.")
                warn(notes[-1])
        frame = frame[self.counted(frame)] if notes else frame
        self._refuse_no_exposure(frame)
        return frame, notes

    def _refuse_no_exposure(self, frame: pd.DataFrame) -> None:
        if not self.exposure or not (wrong := (frame[self.exposure] <= 0).to_numpy()).any():
            return
        at = int(wrong.argmax())
        value, outcome = (label(frame[n].iloc[at]) for n in (self.exposure, self.censoring.column))
        raise DataError(
            f"The exposure {self.exposure!r} is {value} in {row_label(frame, at)}, where the "
            f"outcome is {outcome}. An exposure is positive, or 0 with an outcome of 0. Correct "
            "it, or drop the row."
        )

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
        return Observations(lower, upper, self.row_weights(frame), self.totals(frame))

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
            *([f"exposure {self.exposure}"] if self.exposure else []),
            *self.survey.describe(),
        ]
        return f"{said}, with {' and '.join(details)}" if details else said


def positive_weights(frame: pd.DataFrame, weights: str, survey: bool = False) -> pd.DataFrame:
    given = frame[weights].to_numpy(float)
    meaning = "say how many each row stands for" if survey else "count how often each row occurred"
    if (wrong := ~np.isfinite(given) | (given < 0)).any() or not given.any():
        where = row_label(frame, int(wrong.argmax())) if wrong.any() else "every row"
        raise DataError(
            f"The weight {weights!r} is {label(given[wrong.argmax()])} in {where}. Weights "
            f"{meaning}, so they are finite, not negative, and not all zero."
        )
    return frame[given > 0]


def refuse_fractions(frame: pd.DataFrame, weights: str, remedy: str) -> None:
    """Survey weights that are taken for frequencies make intervals many times too narrow."""
    given = frame[weights].to_numpy(float)
    if (wrong := np.abs(given - given.round()) > 1e-9 * given).any():
        at = int(wrong.argmax())
        raise DataError(
            f"The weight {weights!r} is {label(given[at])} in {row_label(frame, at)}. weights= "
            f"takes frequencies: whole numbers that count how often each row occurred. {remedy}"
        )
