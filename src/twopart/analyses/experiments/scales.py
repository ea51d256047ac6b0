"""Where a number is cut into pieces, within each of which the adjustment is a straight line.

The cuts follow from the mean and the sd of log |x|. One outlier hardly moves those, and every
engine finds them in one pass, as it does not quantiles.
"""

from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from twopart.analyses.experiments.covariates import safe_log
from twopart.analyses.experiments.events import SURVEYS, Events
from twopart.analyses.experiments.roles import Roles
from twopart.errors import DataError
from twopart.tables.frames import in_memory

_LAST_CUT = 3  # sds of log |x|
_MOST_LISTED = 400  # values of one number
_LISTED_CELLS = 10_000  # combinations of those
_MOST_STEPS = 128


@dataclass(frozen=True)
class Scale:
    least: float
    most: float
    log_mean: float
    log_sd: float
    listed: bool  # it takes a few whole values, each of which is kept apart
    crowd: int = 1  # the numbers that are not listed. Their pieces multiply a warehouse's cells

    @classmethod
    def of_listed(cls, values: np.ndarray) -> "Scale":
        """For numbers that an engine holds as labels, such as dates."""
        least, most = np.nanmin(values), np.nanmax(values)
        logs = np.log(np.abs([each for each in (least, most) if each] or [1.0]))
        return cls(least, most, logs.mean(), np.ptp(logs) / 3, True)

    @property
    def _first_cut(self) -> int:
        return -1 if self.crowd <= 3 or self.listed else 1 if self.crowd <= 6 else 2

    @property
    def zero_apart(self) -> bool:
        """Whether 0 gets a level of its own, as "did not buy" should."""
        return self.least == 0 and self.crowd <= 6

    @property
    def typical(self) -> float:
        return float(np.exp(self.log_mean))

    @cached_property
    def knots(self) -> np.ndarray:
        sizes = np.exp(self.log_mean + self.log_sd * np.arange(self._first_cut, _LAST_CUT + 1))
        cuts, margin = np.append(-sizes, sizes), 1e-6 * self.log_sd * self.typical
        inner = cuts[(cuts > self.least + margin) & (cuts < self.most - margin)]
        return np.unique([self.least, *inner, self.most])

    def piece(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.knots[1:-1], x, side="right")

    @property
    def step(self) -> float:
        """The width of strata. A power of two never straddles midnight, if x is in days."""
        if self.listed or self.most == self.least:
            return 1.0
        return float(2 ** np.ceil(np.log2((self.most - self.least) / _MOST_STEPS)))

    def size(self, x: nw.Expr) -> nw.Expr:
        """The bin of |x|, from 0. Pieces are cut further, for the model's sake."""
        parts = {1: 6, 2: 3}.get(self.crowd, 1)
        # The model needs the small values of a number that is alone cut up as well.
        first = self._first_cut - (self.crowd == 1)
        score = (safe_log(x.abs()) - self.log_mean) / max(self.log_sd, 1e-12)
        return ((score - first) * parts + 1).floor().clip(0, (_LAST_CUT - first) * parts + 1)

    def key(self, x: nw.Expr, size: nw.Expr) -> nw.Expr:
        """Rows with one key lie in one piece."""
        if self.listed:
            return x
        # Engines differ in what they clip a null to.
        signed = nw.when(x < 0).then(0 - size).otherwise(nw.when(x > 0).then(size))
        return nw.when(x == 0).then(-1.0 if self.zero_apart else 0.0).otherwise(signed)


@dataclass(frozen=True)
class Survey:
    """What one pass over the events shows."""

    scales: dict[str, Scale]
    whole: bool  # whether the outcome is counts
    squares: float  # the sum of its squares


def _overview(events: Events, roles: Roles) -> pd.Series:
    numbers, y = list(events.numbers.values()), nw.col("y")
    # In two steps, so that an engine takes each logarithm once.
    frame = events.frame.with_columns(
        square=y * y * nw.col("w"), **{f"{n} log": safe_log(nw.col(n).abs()) for n in numbers}
    )
    frame = frame.with_columns(
        **{f"{n} fraction": nw.col(n) - nw.col(n).floor() for n in ("y", "w", *numbers)},
        **{f"{n} log²": nw.col(f"{n} log") * nw.col(f"{n} log") for n in numbers},
    )
    wanted = {
        "min": list(_measured(events, roles)),
        "max": [*_measured(events, roles), *(f"{n} fraction" for n in ("y", "w", *numbers))],
        "mean": [f"{n} {power}" for n in numbers for power in ("log", "log²")],
        "sum": ["square"],
    }
    asked = (
        getattr(nw.col(*names), how)().name.suffix(f" {how}")
        for how, names in wanted.items()
        if names
    )
    return in_memory(frame.select(asked)).astype(float).iloc[0]


def _measured(events: Events, roles: Roles) -> dict[str, str]:
    """The user's name for each column of numbers."""
    names = {"y": events.outcome, "w": roles.weights, "per": roles.per}
    names |= {plain: name for name, plain in events.numbers.items()}
    return {plain: name for plain, name in names.items() if name is not None}


def _listed(sizes: dict[str, float]) -> set[str]:
    """Of the whole numbers, by how many values each spans, those that are kept value by value."""
    listed, cells = set(), 1.0
    for name in sorted(sizes, key=sizes.__getitem__):
        cells *= sizes[name]
        if sizes[name] <= _MOST_LISTED and cells <= _LISTED_CELLS:
            listed.add(name)
    return listed


def survey(events: Events, roles: Roles) -> Survey:
    with np.errstate(all="ignore"):
        found = _overview(events, roles).fillna(0)
    for plain, name in _measured(events, roles).items():
        least, most = found[f"{plain} min"], found[f"{plain} max"]
        if max(-least, most) > 1e100:
            raise DataError(f"Column {name!r} runs from {least:g} to {most:g}. Mend those values.")
        if plain in ("w", "per") and least < 0:
            raise DataError(f"Column {name!r} runs from {least:g}, and cannot be negative.")
    if found["w fraction max"] and events.in_warehouse:
        raise DataError(
            f"weights= takes frequencies, and {roles.weights!r} has fractions. {SURVEYS}"
        )
    ends = {n: (found[f"{p} min"], found[f"{p} max"]) for n, p in events.numbers.items()}
    whole = [name for name, plain in events.numbers.items() if not found[f"{plain} fraction max"]]
    listed, scales = _listed({name: np.ptp(ends[name]) + 1 for name in whole}), {}
    for name, plain in events.numbers.items():
        mean = found[f"{plain} log mean"]
        # Below this, the sd would be the rounding of an engine's sums.
        variance = max(found[f"{plain} log² mean"] - mean**2, 1e-10 * (1 + mean**2))
        crowd = 1 if name in listed else len(ends) - len(listed)
        scales[name] = Scale(*ends[name], mean, variance**0.5, name in listed, crowd)
    return Survey(scales, not found["y fraction max"], found["square sum"])
