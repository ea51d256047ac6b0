"""The steps over which a slope is measured, and the terms that have no slope."""

import numpy as np
import pandas as pd

from twopart.design.design import Design
from twopart.errors import ModelError
from twopart.formulas.expressions import Expression
from twopart.tables import label

_FIRST_STEP = 1e-6  # in sds of the variable
_SHORTENINGS = 5
_AGREEMENT = 1e-4


def _no_slope(factor: Expression, reason: str, variable: str) -> ModelError:
    return ModelError(
        f"{factor.text} {reason}, so {variable} has no slope. Give values= to compare."
    )


def _steps_for(
    design: Design, frame: pd.DataFrame, variable: str, factor: Expression, steps: np.ndarray
) -> np.ndarray:
    """The steps, shortened in the rows where the factor bends within them, as log(x) near 0."""
    x, first = frame[variable].to_numpy(float), steps.max()
    needed = frame[list(factor.roles())]

    def at(moved: np.ndarray) -> np.ndarray:
        maker = design.maker(needed.assign(**{variable: moved}))
        return maker.number_columns(factor)

    here = at(x)
    floor = _AGREEMENT * here.std(axis=0) * _FIRST_STEP / first
    for _ in range(_SHORTENINGS):
        ends = x + steps, x + steps / 8
        with np.errstate(all="ignore"):
            whole, part = ((at(end) - here) / (end - x)[:, None] for end in ends)
            rounding = 64 * np.spacing(np.abs(here)) / steps[:, None]
        if not whole.any() and here.std(axis=0).any() and np.ptp(x):
            raise _no_slope(factor, "jumps", variable)
        straight = (np.abs(whole - part) <= _AGREEMENT * np.abs(part) + floor + rounding).all(
            axis=1
        )
        if straight.all():
            return steps
        steps = np.where(straight, steps, (x + steps / 1024) - x)
    reason = f"is infinitely steep where {variable} is {label(x[straight.argmin()])}"
    raise _no_slope(factor, reason, variable)


def slope_steps(design: Design, frame: pd.DataFrame, variable: str, spread: float) -> np.ndarray:
    """For each row, a step so short that every term is straight along it."""
    largest = float(frame[variable].abs().max())
    step = max((largest + _FIRST_STEP * spread) - largest, 16 * np.spacing(largest))
    steps, parts = np.full(len(frame), step), design.formulas.parts.values()
    for call in (call for part in parts for call in part.calls if not call.has_slopes):
        if any(variable in each.roles() for each in call.variables):
            raise _no_slope(call.expression, "is rough", variable)
    factors = (factor for part in parts for factor in (*part.expressions(), *part.offsets))
    for factor in dict.fromkeys(factors):
        if variable in factor.roles() and factor.text != variable:
            if factor.jumps_in(variable):
                raise _no_slope(factor, "may jump, unlike a hinge such as maximum(x, 5)", variable)
            steps = _steps_for(design, frame, variable, factor, steps)
    return steps
