"""How effects follow one another in time, for series and for fields alike.

Each effect is a link times the one before, plus noise. The link is 0 for "iid", 1 for a random
walk, and for AR(1) its correlation to the power of the gap.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twopart.columns.maker import ColumnMaker, match_labels
from twopart.errors import DataError, listed
from twopart.formulas.expressions import Expression
from twopart.formulas.functions import Categorical
from twopart.priors import Uniform
from twopart.tables import label, ordered_levels
from twopart.tables.dates import date_readings
from twopart.tape.tape import Node, Tape, Value
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.term import Parameter

PROCESSES = "iid", "ar1", "rw"
_START = 0.4  # of the correlation
_DAY = pd.Timedelta(days=1)


def _as_numbers(name: str, labels: list[str], in_order: bool) -> np.ndarray:
    """Dates become days, and "week 3" is 3. Other text counts in steps of 1, if `in_order`."""
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce")
    if np.isfinite(numbers).all():
        return numbers.to_numpy(float)
    readings = date_readings(pd.Index(labels))
    if len(readings) > 1 and not readings[0].equals(readings[1]):
        readings = [each for each in readings if in_order and each.is_monotonic_increasing]
        if len(readings) != 1:
            raise DataError(
                f"In {name}, dates such as {labels[0]} could have the day or the month first. "
                "Write them like 2024-05-28."
            )
    if readings:
        return ((readings[0] - pd.Timestamp(0, tz="UTC")) / _DAY).to_numpy(float)
    around = pd.Series(labels).str.extract(r"^(\D*)(\d+(?:\.\d+)?)(\D*)$")
    if around[1].notna().all() and (around[[0, 2]].nunique() == 1).all():
        return around[1].to_numpy(float)
    if in_order:
        return np.arange(len(labels), dtype=float)
    raise DataError(
        f"{name} must hold times: numbers, or dates like 2024-05-28. It has {listed(labels, 3)}."
    )


def _is_in_order(values: pd.Series) -> bool:
    """Whether someone has put its levels in order. Those of plain text are merely sorted."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return False
    levels = values.cat.remove_unused_categories().cat.categories
    return bool(values.cat.ordered) or list(levels) != ordered_levels(pd.Series(list(levels)))[1]


def times_in(name: str, values: pd.Series) -> np.ndarray:
    """Each row's time as a number."""
    codes, found = ordered_levels(values)
    return _as_numbers(name, list(map(label, found)), _is_in_order(values))[codes]


def _step(times: np.ndarray) -> tuple[float, bool]:
    """The gap that parameters are given for, and whether every gap is a whole number of those."""
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return 1.0, True
    steps = gaps / gaps.min()
    whole = np.allclose(steps, steps.round(), rtol=0, atol=1e-6) and np.median(steps) <= 2
    return float(gaps.min() if whole else np.median(gaps)), bool(whole)


@dataclass(frozen=True)
class Process:
    """Times count in steps from the first that was fitted. For "iid" they only tell times apart."""

    kind: str
    name: str  # of its term
    step: float = 1.0
    whole: bool = True

    @classmethod
    def read(
        cls, kind: str, name: str, time: Expression, maker: ColumnMaker, state: dict[str, Any]
    ) -> tuple["Process", np.ndarray]:
        """With each row's time."""
        values = time.evaluate(maker.series, maker.state.transforms)
        values = pd.Series(values.values if isinstance(values, Categorical) else values)
        codes, found = ordered_levels(values)
        present = list(map(label, found))
        if "labels" not in state:
            in_order = _is_in_order(values)
            times = np.arange(len(present), dtype=float)
            times = times if kind == "iid" else _as_numbers(time.text, present, in_order)
            state["labels"], state["times"] = present, times.tolist()
            state["step"], state["whole"] = _step(times)
        places, fitted = match_labels(present, state["labels"]), np.array(state["times"])
        times, new = fitted[places], [present[k] for k in np.flatnonzero(places < 0)]
        if kind == "iid":
            times[places < 0] = len(fitted) + np.arange(len(new))
        elif new:
            # Dates that start with the year need none of the fitted ones to be read by.
            alone = all(re.match(r"\d{4}-", each) for each in new) and date_readings(
                pd.Index(state["labels"])
            )
            labels = new if alone else state["labels"] + new
            times[places < 0] = _as_numbers(time.text, labels, in_order=False)[-len(new) :]
        steps = ((times - fitted.min()) / state["step"]).round(9)
        return cls(kind, name, state["step"], state["whole"]), steps[codes]

    # Its parameter.

    @property
    def correlation(self) -> str:
        return f"ar({self.name})"

    @property
    def _bounds(self) -> tuple[float, float]:
        """Only a whole number of steps can have a negative correlation."""
        return -1.0 if self.whole else 0.0, 1.0

    def parameters(self) -> list[Parameter]:
        return [Parameter(self.correlation, "ar", self._bounds)] if self.kind == "ar1" else []

    @property
    def step_note(self) -> str:
        return f", for a gap of {self.step:.4g}"

    def choice(self, book: PriorBook) -> Choice | None:
        if self.kind != "ar1":
            return None
        keys = [self.correlation, "ar"]
        return book.choose(keys, Uniform(*self._bounds), _START, note=self.step_note)

    # On the tape.

    def recorded(self, recorder: Any, choice: Choice | None, gaps: np.ndarray) -> tuple[Any, Any]:
        """For each gap: the link, and the noise's sd over the term's. A series starts at ∞."""
        starts = np.isinf(gaps)
        if choice is None:
            return self._links(gaps, np.ones(1)), np.sqrt(self._variances(gaps, np.ones(1)))
        correlation = recorder.scalar(choice, *self._bounds)
        recorder.places[self.correlation] = correlation.at
        if self.whole:
            links = _whole_powers(recorder.tape, correlation, np.where(starts, 0, gaps).round())
        else:
            links = (correlation.log() * np.where(starts, 1, gaps)).exp()
        links = links * (1.0 - starts)
        return links, links.fma(links * -1, 1).sqrt()

    # In draws.

    def _links(self, gap: Any, correlation: np.ndarray) -> np.ndarray:
        follows = np.isfinite(gap) & (self.kind != "iid")
        gap = np.where(follows, gap, 0)
        signs = np.where(correlation < 0, np.cos(np.pi * gap), 1)
        return follows * signs * np.abs(correlation) ** gap

    def _variances(self, gap: Any, correlation: np.ndarray) -> np.ndarray:
        if self.kind == "rw":
            return np.where(np.isinf(gap), 1, gap)
        return 1 - self._links(gap, correlation) ** 2

    def extended(
        self,
        known: Mapping[float, np.ndarray],
        wanted: Iterable[float],
        parameters: Mapping[str, np.ndarray],
        noise: Callable[[], np.ndarray],
    ) -> dict[float, np.ndarray]:
        """Draws at more times, each given its two neighbours. `noise` has the term's own sd."""
        values, times = dict(known), sorted(known)
        correlation = parameters.get(self.correlation, np.ones(1))
        for time in sorted(set(wanted) - set(known)):
            at = bisect(times, time)
            if at == 0 and times:  # before the first, the process runs backward
                before, after = times[0], np.inf
            else:
                before = times[at - 1] if at else -np.inf
                after = times[at] if at < len(times) else np.inf
            gap = abs(time - before)
            mean = self._links(gap, correlation) * values.get(before, 0.0)
            variance = self._variances(gap, correlation)
            if after < np.inf:
                link = self._links(after - time, correlation)
                total = link**2 * variance + self._variances(after - time, correlation)
                gain = variance * link / total
                mean, variance = (
                    mean + gain * (values[after] - link * mean),
                    variance * (1 - gain * link),
                )
            values[time] = (mean + np.sqrt(variance) * noise()).astype(np.float32)
            times.insert(at, time)
        return values


def _whole_powers(tape: Tape, base: Node, exponents: np.ndarray) -> Value:
    """By squaring, one binary digit of all the exponents at a time."""
    product: Value = np.ones(len(exponents))
    for digit in range(int(exponents.max()).bit_length()):
        odd = exponents // 2**digit % 2
        product, base = tape.fma(base.fma(odd, 1 - odd), product, 0), base * base
    return product
