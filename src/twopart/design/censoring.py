"""From cells such as <0.05, and from `upper=`, `trace=` and `top=`, to each row's interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from twopart.design.state import DesignState
from twopart.errors import DataError, FormulaError, ModelError
from twopart.families import Family, Observations
from twopart.tables import label, row_label
from twopart.tables.blanks import ask_about_blanks, zeros_note
from twopart.tables.bounds import TRACE, split_signs

_LARGEST_TRACE = 0.05  # as a share; more than that was surely meant as a percentage
_SLACK = 1e-6  # a code such as 0.1 is not quite itself once a file has held it in single precision


@dataclass
class _Intervals:
    lower: np.ndarray
    upper: np.ndarray
    open_lower: np.ndarray  # where the bound itself is not included
    open_upper: np.ndarray

    @property
    def exact(self) -> np.ndarray:
        return (self.lower == self.upper) & ~self.open_lower & ~self.open_upper

    def closed(self, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value in each."""
        lower = np.where(self.open_lower, np.nextafter(self.lower, np.inf), self.lower)
        upper = np.where(self.open_upper, np.nextafter(self.upper, -np.inf), self.upper)
        rounded = ~self.exact & discrete
        return np.where(rounded, np.ceil(lower), lower), np.where(rounded, np.floor(upper), upper)


@dataclass(frozen=True)
class Censoring:
    """Limits are in the units of `column`, and pass through the outcome's expression with it."""

    column: str
    upper: str | None = None
    trace: float | None = None
    top: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.upper, str | None):
            raise ModelError("upper must be the name of a column of upper bounds.")
        for name, limit in (("trace", self.trace), ("top", self.top)):
            if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
                raise ModelError(f"{name} must be a positive number, and not {limit!r}.")
        if self.trace and self.top and self.top <= self.trace:
            raise ModelError(f"top ({self.top:g}) must be above trace ({self.trace:g}).")

    def describe(self) -> list[str]:
        said = [
            self.upper and f"upper bounds {self.upper}",
            self.trace and f"traces up to {self.trace:g}",
            self.top and f"values from {self.top:g} up censored",
        ]
        return [each for each in said if isinstance(each, str)]

    def refuse_limits_in_percent(self) -> None:
        """For a column of cells such as 35%, which are read as 0.35."""
        for name, limit, most in (("trace", self.trace, _LARGEST_TRACE), ("top", self.top, 1)):
            if limit and limit > most:
                raise ModelError(
                    f"Cells of {self.column!r} such as 35% are read as 0.35, so {name}={limit:g} "
                    f"would be {100 * limit:g}%. For {limit:g}%, give {name}={limit / 100:g}."
                )

    def applies_to(self, frame: pd.DataFrame) -> bool:
        return bool(self.describe()) or frame[self.column].dtype.kind not in "biuf"

    def with_blank_bounds(
        self, frame: pd.DataFrame, blanks: str | None
    ) -> tuple[pd.DataFrame, list[str]]:
        """Under `upper=`, one blank is no bound. Two are a blank outcome, as `blanks` says."""
        lower, upper, notes = frame[self.column], frame[str(self.upper)], []
        neither = lower.isna() & upper.isna()
        if blanks is None and not (upper == 0).any():
            ask_about_blanks(self.column, neither.sum(), 0, len(frame))
        if blanks == "zero" and neither.any():
            lower, upper = lower.mask(neither, 0.0), upper.mask(neither, 0.0)
            notes.append(zeros_note(self.column, neither.sum()))
        if (only_upper := lower.isna() & upper.notna()).any():
            lower = lower.astype(object).mask(only_upper, ">=0")
        upper = upper.astype(float).mask(upper.isna() & lower.notna(), np.inf)
        return frame.assign(**{self.column: lower, str(self.upper): upper}), notes

    def _stated(self, frame: pd.DataFrame) -> tuple[_Intervals, np.ndarray]:
        """In the column's own units; and the cells' signs."""
        numbers, signs = split_signs(frame[self.column])
        below, above = np.isin(signs, ["<", "<="]), np.isin(signs, [">", ">="])
        lower, upper = np.where(below, 0.0, numbers), np.where(above, np.inf, numbers)
        if self.upper:
            given = frame[self.upper].to_numpy(float)
            upper = np.where(below, np.minimum(upper, given), given)
        stated = _Intervals(lower, upper, signs == ">", (signs == "<") & (upper == numbers))
        exact, traces = stated.exact, signs == TRACE
        if self.trace:
            traces |= exact & (numbers > 0) & (numbers <= self.trace * (1 + _SLACK))
            lower[traces], upper[traces], stated.open_lower[traces] = 0.0, self.trace, True
        elif traces.any():
            raise DataError(
                f"Column {self.column!r} has a trace in {row_label(frame, int(traces.argmax()))}. "
                "Say how large a trace can be, as in trace=0.1 (--trace 0.1)."
            )
        if self.top:
            capped = exact & (numbers >= self.top * (1 - _SLACK))
            lower[capped], upper[capped] = self.top, np.inf
        return stated, signs

    def _refuse_empty(self, frame: pd.DataFrame, empty: np.ndarray, kind: str = "value") -> None:
        if not empty.any():
            return
        at = int(empty.argmax())
        cell, place = label(frame[self.column].iloc[at]), row_label(frame, at)
        if not self.upper:
            raise DataError(
                f"Column {self.column!r} has {cell!r} in {place}, which leaves no {kind} that "
                "the family can give. Check the limit and its units; if there was none, write 0."
            )
        raise DataError(
            f"In {place}, the lower bound {self.column!r} is {cell} and the upper bound "
            f"{self.upper!r} is {label(frame[self.upper].iloc[at])}, which leaves no {kind}. If "
            "they are in the wrong order, swap them: the outcome is the lower one."
        )

    def bounds(
        self,
        frame: pd.DataFrame,
        worked_out: Callable[[dict[str, Any]], np.ndarray],
        family: Family,
        state: DesignState,
        learning: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Observations` holds them. `worked_out` gives the outcome with a column replaced."""
        own, signs = self._stated(frame)
        self._refuse_empty(frame, np.greater(*own.closed(discrete=False)))
        unbounded, end = np.isinf(own.upper), family.body.upper
        own.lower, own.upper = (worked_out({self.column: x}) for x in (own.lower, own.upper))
        if (own.upper < own.lower).any():
            raise FormulaError(f"With censored values, the outcome must rise with {self.column}.")
        own.upper[unbounded] = np.maximum(end, own.lower[unbounded])
        if self.upper and not family.body.discrete:
            if learning:
                exact = own.lower[own.exact]
                state.recorded_apart = [each for each in (0.0, end) if (exact == each).any()]
            classes = ~own.exact & (signs == "")
            own.open_lower |= classes & np.isin(own.lower, state.recorded_apart)
            own.open_upper |= ~own.exact & ~unbounded & np.isin(own.upper, state.recorded_apart)
        lower, upper = own.closed(family.body.discrete)
        self._refuse_empty(frame, lower > upper, "count" if family.body.discrete else "value")
        return lower, upper


def hidden_spikes_note(family: Family, observed: Observations) -> str | None:
    """If every possible zero is hidden below a limit, their share is barely identified."""
    censored, lower, upper = observed.censored, observed.lower, observed.upper
    hidden = family.gives_zeros and (censored & (lower == 0)).any() and upper.min() > 0
    if hidden:
        spike, near = "zero", "a value below a limit may be a zero or a small amount"
    elif family.gate.gives_ones and (censored & (upper == 1)).any() and lower.max() < 1:
        spike, near = "one", "a value above a limit may be a one or just short of it"
    else:
        return None
    return (
        f"No value is exactly {spike}, and {near}. So the chance of a {spike} is barely "
        "identified: it rests on the body's shape and on the priors, as do the figures for "
        "positive values alone."
    )


def censoring_notes(
    name: str, family: Family, observed: Observations, state: DesignState
) -> list[str]:
    if not (count := int(observed.censored.sum())):
        return []
    notes = [
        f"{count:,} of {len(observed):,} values of {name} are censored. Each counts as lying "
        "somewhere in its interval, and results describe the uncensored outcome."
    ]
    edges = {0.0: observed.lower == np.nextafter(0, 1), 1.0: observed.upper == np.nextafter(1, 0)}
    notes += [
        f"Some rows are exactly {end:g}, so an interval that ends at {end:g} was taken not to "
        "include it. Leave that bound blank to include it."
        for end in state.recorded_apart
        if edges[end].any()
    ]
    return notes + list(filter(None, [hidden_spikes_note(family, observed)]))
