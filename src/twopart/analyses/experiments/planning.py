"""The chance that an experiment will be decisive, and the size or the lift that makes it so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.analyses.experiments.arms import MOST_ARMS, names_a_control, planned_shares
from twopart.analyses.experiments.pilots import Pilot, Population, read_pilot, stated_pilot
from twopart.analyses.experiments.roles import Roles
from twopart.analyses.experiments.tails import lopsided, welch_freedom
from twopart.compiled.threads import serial_algebra
from twopart.errors import ModelError, checked_count, checked_seed
from twopart.results.averages import as_list
from twopart.tables import Source

_SIMULATIONS = 4000
_DRAWN = 100  # of an arm's largest deviations. The sum of the others is as good as normal
_MOST_ROWS = 10**12
_MOST_LIFT = 100.0


def _simulated_arm(units: Population, size: int, rng: np.random.Generator) -> np.ndarray:
    """In each simulation: the mean of its deviations, and of their squares, cubes and sizes."""
    reach = units.chances.cumsum()
    large = int(np.searchsorted(reach, _DRAWN / size, side="right"))
    share = min(reach[large - 1], 1.0) if large else 0.0
    counts = rng.binomial(size, share, _SIMULATIONS)
    owner = np.repeat(np.arange(_SIMULATIONS), counts)
    drawn = units.deviations[np.searchsorted(reach, share * rng.random(len(owner)))]
    rest, weights = units.deviations[large:], units.chances[large:] / max(1 - share, 1e-12)

    def powers(x: np.ndarray) -> list[np.ndarray]:
        return [x, x * x, x * x * x, np.abs(x)]

    usual = np.array(powers(rest)) @ weights
    sums = np.outer(usual, size - counts)
    scores = special.ndtri((rng.permutation(_SIMULATIONS) + 0.5) / _SIMULATIONS)
    sums[0] += np.sqrt((size - counts) * max(usual[1] - usual[0] ** 2, 0)) * scores
    return (sums + [np.bincount(owner, each, _SIMULATIONS) for each in powers(drawn)]) / size


@dataclass(frozen=True)
class _Plan:
    """The control is compared with the smallest other arm, whose power is the least."""

    pilot: Pilot
    shares: np.ndarray
    p_zero_effect: float | None
    level: float
    seed: int

    def sizes(self, rows_per_arm: float) -> np.ndarray:
        """Independent units in those two arms."""
        units = rows_per_arm * len(self.shares) / (self.pilot.cluster_size or 1)
        return np.maximum(np.round(units * np.array([self.shares[0], self.shares[1:].min()])), 2)

    @cached_property
    def _arm(self) -> Callable[[float, float], Population]:
        return lru_cache(2)(self.pilot.arm)

    def arms(self, lift: float) -> tuple[Population, Population]:
        """A conversion can only grow by more taking part. Amounts, by default, grow themselves."""
        change = (
            -lift * (self.pilot.rate or 0.0) if self.p_zero_effect is None else self.p_zero_effect
        )
        return self._arm(0.0, 0.0), self._arm(self.pilot.after_cap(lift), change)

    def simulated(self, lift: float, rows_per_arm: float) -> tuple[float, float]:
        """The power, and half the interval's usual width."""
        arms, sizes = self.arms(lift), self.sizes(rows_per_arm)
        rng = np.random.default_rng(self.seed)
        simulated = [
            _simulated_arm(each, int(size), rng) for each, size in zip(arms, sizes, strict=True)
        ]
        (errors, squares, cubes, spreads), n = np.swapaxes(simulated, 0, 1), sizes[:, None]
        unseen = np.array([[each.unseen] for each in arms]) / n**2
        variances = np.maximum(squares - errors**2, 0) / (n - 1) + unseen
        shape = np.average(cubes / np.maximum(spreads**3, 1e-300), axis=0, weights=sizes)
        below, above = variances + lopsided(variances, shape * spreads**3 / n**2, unseen)
        freedom = np.minimum(n - 1, n * [[each.taking_part] for each in arms] + 1)
        score = special.stdtrit(welch_freedom(variances, freedom)[0], (1 + self.level) / 2)
        down, up = score * np.sqrt([below[1] + above[0], above[1] + below[0]])
        effect = self.pilot.after_cap(lift) + errors[1] - errors[0]
        decisive = ((effect > down) & (lift >= 0)) | ((effect < -up) & (lift <= 0))
        return float(decisive.mean()), float(np.median(down + up) / 2)

    def rough_size(self, lift: float, power: float) -> float:
        """Rows per arm, by the normal formula."""
        variances = np.array([each.variance for each in self.arms(lift)])
        variance = variances @ (_MOST_ROWS / self.sizes(_MOST_ROWS))
        scores = special.ndtri((1 + self.level) / 2) + special.ndtri(power)
        return float(np.clip(variance * (scores / lift) ** 2, self.least_size, _MOST_ROWS))

    @property
    def least_size(self) -> float:
        return 2 * (self.pilot.cluster_size or 1) / self.shares.min() / len(self.shares)

    def row(self, lift: float, rows_per_arm: int) -> dict[str, Any]:
        chance, margin = (np.nan, np.nan) if np.isnan(lift) else self.simulated(lift, rows_per_arm)
        total = rows_per_arm * len(self.shares)
        row = {
            "lift": lift,
            "rows_per_arm": rows_per_arm,
            "power": chance,
            "lift_margin": margin,
            "rows": total,
        }
        if np.ptp(self.shares) > 1e-9:
            row["control_rows"] = round(total * self.shares[0])
            row["treated_rows"] = round(total * self.shares[1:].min())
        if self.pilot.cluster_size:
            row["clusters"] = round(total / self.pilot.cluster_size)
        return row


def _least(enough: Callable[[float], bool], guess: float, least: float, most: float) -> float:
    """The least value that is enough, to half a percent; NaN if even the most is not."""
    low, high = max(guess / 1.2, least), min(guess * 1.2, most)
    while not enough(high):
        if high >= most:
            return np.nan
        low, high = high, min(2 * high, most)
    while low > least and enough(low):
        low, high = max(low / 2, least), low
    while high > 1.005 * low:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _size_for(plan: _Plan, lift: float, power: float) -> int:
    guess = plan.rough_size(lift, power) if lift else _MOST_ROWS
    size = _least(
        lambda each: plan.simulated(lift, each)[0] >= power, guess, plan.least_size, _MOST_ROWS
    )
    if np.isnan(size):
        raise ModelError(
            f"No experiment of up to {_MOST_ROWS:,} rows an arm would find a lift of {lift:g}."
        )
    step = plan.pilot.cluster_size or 1  # whole clusters
    return int(np.ceil(np.ceil(size / step) * step))


def _lift_for(plan: _Plan, size: int, power: float, sign: float) -> float:
    rate = plan.pilot.rate if plan.p_zero_effect is None else None
    most = min(1 / rate - 1 if rate else np.inf, _MOST_LIFT) if sign > 0 else 0.999
    guess = min(1e-3 * (plan.rough_size(1e-3, power) / size) ** 0.5, most)
    return sign * _least(
        lambda each: plan.simulated(sign * each, size)[0] >= power, guess, 1e-9, most
    )


def _shares(allocation: Any, arms: int | None) -> np.ndarray:
    """The control's first."""
    if isinstance(allocation, Real) and 0 < float(allocation) < 1:
        others = checked_count("arms", arms or 2, MOST_ARMS, least=2) - 1
        allocation = [1 - float(allocation), *[float(allocation) / others] * others]
    elif isinstance(allocation, Mapping):
        allocation = [
            allocation[name]
            for name in sorted(allocation, key=lambda name: not names_a_control(name))
        ]
    stated = len(allocation) if isinstance(allocation, list | tuple | np.ndarray) else 2
    count = checked_count("arms", stated if arms is None else arms, MOST_ARMS, least=2)
    names = ["the control", *(f"arm {k}" for k in range(1, count))]
    return planned_shares("equal" if allocation is None else allocation, names)


def _checked_lifts(lift: Any) -> list[float]:
    lifts = np.ravel(lift)
    if (
        lifts.dtype.kind not in "if"
        or not len(lifts)
        or not ((lifts > -1) & (lifts <= _MOST_LIFT)).all()
    ):
        raise ModelError(f"lift is a proportion above -1, such as 0.05 for 5%, and not {lift!r}.")
    return lifts.astype(float).tolist()


def _checked_sizes(sizes: Any) -> list[int]:
    whole = (
        int(each) if isinstance(each, float) and each.is_integer() else each
        for each in np.ravel(sizes).tolist()
    )
    return [checked_count("A size", each, _MOST_ROWS, least=2) for each in whole]


@serial_algebra()
def power(
    data: Any = None,
    *,
    outcome: str | None = None,
    covariates: str | Sequence[str] = (),
    unit: str | None = None,
    per: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    cap: float | None = None,
    p_zero: float | None = None,
    cv: float = 1.0,
    cluster_size: float | None = None,
    icc: float = 0.0,
    lift: float | Sequence[float] = 0.05,
    p_zero_effect: float | None = None,
    sizes: int | Sequence[int] | None = None,
    solve: str | None = None,
    power: float = 0.8,
    allocation: Any = None,
    arms: int | None = None,
    level: float = 0.95,
    seed: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    blanks: str | None = None,
) -> pd.DataFrame:
    """For each lift and size, the chance that an arm's interval excludes 0 on the right side.

    Give pilot `data` with its columns, as for `experiment`. Or state `p_zero` and `cv`, the
    positive amounts' sd over their mean (they are then lognormal), and for clusters their
    `cluster_size` and `icc`. `lift` is the whole relative change in the mean; `p_zero_effect` says
    how much the chance of a zero changes along with it. `sizes` are rows per arm, on average.

    `solve="size"` finds the size that gives this `power` for each lift, and `solve="lift"` the
    smallest lift for each size. `allocation` is the arms' shares, with the control first.
    """
    if (
        solve not in (None, "size", "lift")
        or (solve == "size" and sizes is not None)
        or (solve == "lift" and sizes is None)
    ):
        raise ModelError("Give solve='size' with lifts and no sizes, or solve='lift' with sizes.")
    if not all(isinstance(each, Real) for each in (level, power, p_zero_effect or 0)) or not (
        0 < level < 1 and 1 - level < power < 0.9991
    ):
        raise ModelError(
            "level is a probability such as 0.95, and power one such as 0.8, up to 0.999."
        )
    shares, lifts = _shares(allocation, arms), _checked_lifts(lift)
    if data is None:
        if any([outcome, as_list(covariates), unit, per, cluster, weights, cap]):
            raise ModelError("Columns and cap need pilot data. Without it, state p_zero and cv.")
        pilot = stated_pilot(p_zero, cv, cluster_size, icc)
    elif not isinstance(outcome, str | int) or cluster_size or icc:
        raise ModelError("Name the pilot's outcome with outcome=, and any clusters with cluster=.")
    else:
        roles = Roles(
            [outcome], None, as_list(covariates), [], [], unit, cluster, per, weights, cap
        )
        pilot = read_pilot(Source.of(data, sheet, encoding, blanks), roles)
    plan = _Plan(pilot, shares, p_zero_effect, level, checked_seed(seed))
    if solve == "size":
        pairs = [(each, _size_for(plan, each, power)) for each in lifts]
    elif solve == "lift":
        sign = -1.0 if lifts[0] < 0 else 1.0
        pairs = [(_lift_for(plan, size, power, sign), size) for size in _checked_sizes(sizes)]
    else:
        if sizes is None:
            enough = plan.rough_size(max(lifts, key=abs) or 1e-3, 0.8)
            sizes = sorted(
                {
                    int(np.clip(float(f"{enough * 2.0**k:.2g}"), 10, _MOST_ROWS))
                    for k in range(-3, 3)
                }
            )
        pairs = [(each, size) for each in lifts for size in _checked_sizes(sizes)]
    return pd.DataFrame([plan.row(*pair) for pair in pairs])
