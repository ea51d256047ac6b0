"""Noticing that one unit drives a result."""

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


def whale_warnings(setup: Setup, rows: Rows, corrected: Corrected, guide: np.ndarray) -> list[str]:
    """`guide` weighs the outcome and its denominator, as they move their ratio."""
    units, word, warnings = rows.units, setup.roles.assigned_word, {}
    per = corrected.means[1] if rows.per is not None else np.ones(units.arms)
    influence = corrected.residuals[:, : len(guide)] @ guide * corrected.reach / per[units.arm]
    for arm in range(1, units.arms):
        pair = np.flatnonzero((units.arm == 0) | (units.arm == arm))
        signed, y, weights = (
            np.where(units.arm == 0, -influence, influence)[pair],
            rows.y[pair],
            units.weights[pair],
        )
        owner = np.arange(len(pair)) if units.cluster is None else units.cluster[pair]
        if units.cluster is not None:
            signed, y = np.bincount(owner, signed * weights), np.bincount(owner, y * weights)
            weights = np.ones(len(y))
        top, taking_part = np.abs(signed).argmax(), weights @ (y != 0)
        square, total = signed[top] ** 2, weights @ signed**2
        usual = (total - square) / max(taking_part - 1, 1)
        if taking_part < 3 or square <= max(_SHARE * total, _TIMES_THE_USUAL * usual):
            continue
        row = pair[np.argmax(owner == top)]
        own = setup.name(setup.arms[units.arm[row]])
        means = corrected.means[0] / per
        against = f" of {setup.name(setup.arms[arm])}" if units.arms > 2 else ""
        remedy = (
            f" To limit such amounts, give cap={_advised_cap(units.count(rows.y > 0))}."
            if y[top] > 0 and units.cluster is None and setup.roles.cap is None
            else ""
        )
        warnings.setdefault(
            row,
            f"One {word} drives the result: with {setup.outcome} of {number(y[top])} in {own}, it "
            f"makes {percent(square / total)} of the variance of the effect{against}. Without it, "
            f"the effect would be about {number(means[arm] - means[0] - signed[top], 2)}.{remedy}",
        )
    return list(warnings.values())
