"""Checking an outcome against a family's support, and finding a family that fits it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from twopart import limits
from twopart.errors import DataError, LimitError
from twopart.families.body import Body
from twopart.families.gates import Gate


def suggest_family(y: ArrayLike) -> str:
    """A family whose support holds the outcome's values, with a gate if it needs one."""
    values = np.asarray(y, dtype=float)
    values = values[np.isfinite(values)]
    zeros = bool((values == 0).any())
    if (values == np.floor(values)).all() and values.max(initial=0) <= limits.COUNT:
        return "hurdle_negbinomial" if zeros else "negbinomial"
    if values.max() > 1:
        return "hurdle_lognormal" if zeros else "lognormal"
    if (values == 1).any():
        return "zero_one_inflated_beta"
    return "zero_inflated_beta" if zeros else "beta"


def check_outcome(
    family: str,
    gate: type[Gate],
    body: type[Body],
    y: np.ndarray,
    column: str,
    label_of_position: Callable[[int], str],
) -> None:
    def refuse(wrong: np.ndarray, reason: Callable[[], str]) -> None:
        if wrong.any():
            position, others = int(wrong.argmax()), int(wrong.sum()) - 1
            value = repr(float(y[position])).removesuffix(".0")
            more = f" (and {others:,} more like it)" if others else ""
            raise DataError(
                f"The outcome {column!r} is {value} in {label_of_position(position)}{more}, "
                f"but {reason()}"
            )

    def fitting() -> str:
        return f'family="{suggest_family(y)}"'

    def for_the_rest() -> str:
        rest = y[np.isfinite(y) & (y >= 0)]
        return f' The other values fit family="{suggest_family(rest)}".' if rest.any() else ""

    def above_one() -> str:
        name = column if column.isidentifier() else f"`{column}`"
        if "(" in column and column.endswith(")"):
            name = column.removeprefix("I") if column.startswith("I(") else column
        return (
            f"{family} is for proportions, from 0 to 1. If these are percentages, write "
            f"I({name}/100) ~ …; otherwise use {fitting()}."
        )

    refuse(
        ~np.isfinite(y),
        lambda: f"an outcome has to be finite. Put its true value there.{for_the_rest()}",
    )
    refuse(
        y < 0,
        lambda: (
            f"neither {family} nor any other family takes negative values. If it is a slip, "
            "correct it, and if it is a code for missing, write NA. If it is real, such as a "
            "refund, leaving it out would bias the mean: model the gains and the losses as two "
            f"outcomes.{for_the_rest()}"
        ),
    )
    if not y.any():
        raise DataError(
            f"The outcome {column!r} has no positive values, so there is nothing to learn their "
            "size from. Check that it is the right column, or add rows with positive values."
        )
    if body.discrete:
        refuse(y != np.floor(y), lambda: f"{family} is for whole counts. Use {fitting()}.")
        if y.max() > limits.COUNT:
            raise LimitError(
                f"The outcome {column!r} is {y.max():g} in {label_of_position(int(y.argmax()))}, "
                f"and a count may be at most {limits.COUNT:,}. Use a gamma body for such amounts."
            )
        return
    refuse(y > body.upper, above_one)
    if not gate.gives_ones:
        refuse(
            y == body.upper,
            lambda: f'{family} gives no exact ones. Use family="zero_one_inflated_beta".',
        )
    if not gate.parts:
        gated = f"{body.gates[0]}_{body.name}"
        refuse(y == 0, lambda: f'{family} gives no exact zeros. Use family="{gated}".')
