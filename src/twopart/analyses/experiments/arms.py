"""An experiment's arms: which is the control, and whether their sizes are as planned."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from twopart.errors import DataError, LimitError, ModelError
from twopart.tables import label, ordered_levels
from twopart.tables.labels import find_level, folded

MOST_ARMS = 50
MISMATCH = 0.001  # the p-value below which the arms' sizes are not by chance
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
# In a column with such a name, it is 1 or True that marks the control.
_NAMES_THE_CONTROL = re.compile(
    "control|ctrl|(?<![a-z])ctl|h[eo]ld.?(out|back)|withh[eo]ld|placebo|baseline|untreated|"
    "suppress|exclu|(?<![a-z])(no|not|un)[ _-]?(treat|expos|mail|e.?mail|contact|sent)"
)


def names_a_control(arm: Any) -> bool:
    return folded(arm) in _CONTROLS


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
        obvious = [each for each in levels if names_a_control(each)]
        flag = {folded(each) for each in obvious} & {"0", "false", "no"}
        if len(obvious) != 1 or (flag and _NAMES_THE_CONTROL.search(folded(values.name))):
            raise ModelError(
                f"Say which value of {values.name!r} is the control, with control= (--control "
                f"on the command line). The values are: {listed}."
            )
        control = obvious[0]
    first = levels.index(find_level(values, control, "control"))
    order = [first, *(k for k in range(len(levels)) if k != first)]
    return np.argsort(order)[codes], [levels[k] for k in order]


def planned_shares(allocation: Any, arms: list[Any]) -> np.ndarray:
    """`allocation` is "equal", or each arm's planned share by name or in order, control first."""
    if isinstance(allocation, Mapping):
        known = pd.Series(arms, name="the treatment")
        given = {find_level(known, arm, "arm"): share for arm, share in allocation.items()}
        allocation = [given.get(arm, np.nan) for arm in arms]
    try:
        shares = np.ones(len(arms)) if str(allocation) == "equal" else np.array(allocation, float)
    except (TypeError, ValueError):
        shares = np.zeros(0)
    if shares.shape != (len(arms),) or not ((shares > 0) & np.isfinite(shares)).all():
        listed = ", ".join(map(label, arms))
        raise ModelError(f"allocation is 'equal', or a positive share for each of: {listed}.")
    return shares / shares.sum()


def mismatch(sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The p-value of arms' sizes, which are along the last axis, under these shares.

    It is exact for each arm against the rest, since a small stratum would fool χ².
    """
    counts = np.round(sizes).astype(int)
    total = counts.sum(axis=-1, keepdims=True)
    tails = special.bdtr(counts, total, shares), special.bdtr(total - counts, total, 1 - shares)
    tests = 1 if sizes.shape[-1] == 2 else sizes.shape[-1]
    return np.minimum(2 * tests * np.minimum(*tails).min(axis=-1), 1)


def mismatch_warning(where: str, arms: list[Any], sizes: np.ndarray, shares: np.ndarray) -> str:
    listed = "; ".join(
        f"{label(arm)}: {size:,.0f}, not {share * sizes.sum():,.0f}"
        for arm, size, share in zip(arms, sizes, shares, strict=True)
    )
    p_value = max(float(mismatch(sizes, shares)), 1e-300)
    return (
        f"The arms' sizes{where} contradict the stated allocation ({listed}; p = {p_value:.1g}). "
        "Assignment or logging may be broken, which would bias every effect."
    )
