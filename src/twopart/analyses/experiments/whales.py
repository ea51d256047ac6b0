"""Noticing that one unit drives a result."""

from dataclasses import dataclass

import numpy as np

from twopart.analyses.experiments.corrected import Corrected
from twopart.analyses.experiments.effects import Setup
from twopart.analyses.experiments.rows import Rows
from twopart.tables.text import number, percent

_SHARE = 1 / 3  # of the variance
_TIMES_THE_USUAL = 30  # among a few units, one often has that share by chance


def _advised_cap(taking_part: float) -> float:
    """A cap that is nearer the top than this would be set by the largest unit itself."""
    return next((cap for cap in (0.999, 0.99, 0.95) if taking_part * (1 - cap) >= 2), 0.9)


@dataclass(frozen=True)
class _Driver:
    row: int  # one of its rows
    amount: float
    share: float  # of the variance
    pull: float  # on the effect


def _driver(rows: Rows, influence: np.ndarray, arm: int) -> _Driver | None:
    """The unit that drives this arm's effect, if one does."""
    units = rows.units
    pair = np.flatnonzero((units.arm == 0) | (units.arm == arm))
    pulls, y = np.where(units.arm == 0, -influence, influence)[pair], rows.y[pair]
    owner, counts = np.arange(len(pair)), units.weights[pair]
    if units.cluster is not None:
        owner = units.cluster[pair]
        pulls, y = np.bincount(owner, pulls * counts), np.bincount(owner, y * counts)
        counts = np.ones(len(y))
    top, taking_part = np.abs(pulls).argmax(), counts @ (y != 0)
    square, total = pulls[top] ** 2, counts @ pulls**2
    usual = (total - square) / max(taking_part - 1, 1)
    if taking_part < 3 or square <= max(_SHARE * total, _TIMES_THE_USUAL * usual):
        return None
    return _Driver(pair[np.argmax(owner == top)], y[top], square / total, pulls[top])


def whale_warnings(setup: Setup, rows: Rows, corrected: Corrected, guide: np.ndarray) -> list[str]:
    """`guide` weighs the outcome and its denominator, as they move their ratio."""
    units, roles = rows.units, setup.roles
    per = corrected.means[1] if roles.per else np.ones(units.arms)
    influence = corrected.residuals[:, : len(guide)] @ guide * corrected.reach / per[units.arm]
    means, warnings = corrected.means[0] / per, dict[int, str]()
    for arm in range(1, units.arms):
        if (found := _driver(rows, influence, arm)) is None or found.row in warnings:
            continue
        own = setup.name(setup.arms[units.arm[found.row]])
        whose = f" of {setup.name(setup.arms[arm])}" if units.arms > 2 else ""
        warnings[found.row] = (
            f"One {roles.assigned_word} drives the result: with {setup.outcome} of "
            f"{number(found.amount)} in {own}, it makes {percent(found.share)} of the variance of "
            f"the effect{whose}. Without it, the effect would be about "
            f"{number(means[arm] - means[0] - found.pull, 2)}."
        )
        cap = _advised_cap(units.count(rows.y > 0))
        if found.amount > 0 and not roles.cluster and cap < (roles.cap or 1):
            warnings[found.row] += f" To limit such amounts, give cap={cap}."
    return list(warnings.values())
