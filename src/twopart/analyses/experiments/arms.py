"""An experiment's arms: which is the control, and whether their sizes are as planned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.errors import DataError, LimitError, ModelError
from twopart.tables import label, ordered_levels
from twopart.tables.labels import find_level, folded

MOST_ARMS = 50
_CONTROLS = {
    "0",
    "false",
    "no",
    "control",
    "ctl",
    "ctrl",
    "baseline",
    "placebo",
    "holdout",
    "untreated",
}


def order_arms(values: pd.Series, control: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's arm and the arms, with the control first."""
    codes, levels = ordered_levels(values)
    if len(levels) > MOST_ARMS:
        raise LimitError(
            f"{values.name!r} has {len(levels):,} values, and an experiment may have {MOST_ARMS} "
            "arms. Is it the right column?"
        )
    listed = ", ".join(map(label, levels))
    if len(levels) < 2:
        raise DataError(
            f"{values.name!r} is {listed} in every row, so there is nothing to compare."
        )
    if control is None:
        obvious = [each for each in levels if folded(label(each)) in _CONTROLS]
        if len(obvious) != 1:
            raise ModelError(
                f"Say which value of {values.name!r} is the control, with control= (--control "
                f"on the command line). The values are: {listed}."
            )
        control = obvious[0]
    first = levels.index(find_level(values, control, "control"))
    order = [first, *(k for k in range(len(levels)) if k != first)]
    return np.argsort(order)[codes], [levels[k] for k in order]


def allocation_warning(allocation: Any, arms: list[Any], sizes: np.ndarray) -> str | None:
    """`allocation` is "equal", or each arm's planned share by name or in order, control first."""
    if allocation is None:
        return None
    if isinstance(allocation, Mapping):
        known = pd.Series(arms, name="the treatment")
        given = {find_level(known, arm, "arm"): share for arm, share in allocation.items()}
        allocation = [given.get(arm, np.nan) for arm in arms]
    try:
        shares = np.ones(len(arms)) if str(allocation) == "equal" else np.array(allocation, float)
    except (TypeError, ValueError):
        shares = np.zeros(0)
    if shares.shape != (len(arms),) or not (shares > 0).all():
        listed = ", ".join(map(label, arms))
        raise ModelError(f"allocation is 'equal', or a positive share for each of: {listed}.")
    expected = sizes.sum() * shares / shares.sum()
    p_value = special.chdtrc(len(arms) - 1, ((sizes - expected) ** 2 / expected).sum())
    if p_value > 0.001:
        return None
    listed = "; ".join(
        f"{label(a)}: {n:,.0f}, not {e:,.0f}" for a, n, e in zip(arms, sizes, expected, strict=True)
    )
    return (
        f"The arms' sizes contradict the stated allocation ({listed}; p = {p_value:.1g}). "
        "Assignment or logging may be broken, which would bias every effect."
    )
