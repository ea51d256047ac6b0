"""Checking outcomes against a family's support, and finding a family that fits them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from twopart import limits
from twopart.errors import DataError, LimitError
from twopart.families.family import Family
from twopart.families.lookup import gated_names
from twopart.families.observations import Observations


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


def _plain(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


class _Check:
    def __init__(
        self, family: Family, observed: Observations, column: str, place: Callable[[int], str]
    ) -> None:
        self.family, self.observed, self.column, self.place = family, observed, column, place
        self.y = observed.lower

    def refuse(self, wrong: np.ndarray, reason: Callable[[int], str]) -> None:
        """`reason` is given the first wrong row."""
        if wrong.any():
            at, others = int(wrong.argmax()), int(wrong.sum()) - 1
            value = _plain(self.y[at])
            if self.observed.censored[at]:
                value = f"from {self.y[at]:.12g} to {self.observed.upper[at]:.12g}"
            more = f" (and {others:,} more like it)" if others else ""
            raise DataError(
                f"The outcome {self.column!r} is {value} in {self.place(at)}{more}, "
                f"but {reason(at)}"
            )

    def _fitting(self) -> str:
        return f'family="{suggest_family(self.y)}"'

    def _for_the_rest(self) -> str:
        rest = self.y[np.isfinite(self.y) & (self.y >= 0)]
        return f' The other values fit family="{suggest_family(rest)}".' if rest.any() else ""

    def any_family(self) -> None:
        self.refuse(
            ~np.isfinite(self.y),
            lambda _: (
                f"an outcome has to be finite. Put its true value there.{self._for_the_rest()}"
            ),
        )
        self.refuse(
            self.y < 0,
            lambda _: (
                f"neither {self.family.name} nor any other family takes negative values. If it is "
                "a slip, correct it, and if it is a code for missing, write NA. If it is real, "
                "such as a refund, leaving it out would bias the mean: model the gains and the "
                f"losses as two outcomes.{self._for_the_rest()}"
            ),
        )
        if not self.observed.upper.any():
            raise DataError(
                f"The outcome {self.column!r} has no positive values, so there is nothing to learn "
                "their size from. Check that it is the right column, or add rows with positive "
                "values."
            )

    def sizes_are_known(self) -> None:
        """Some positive value has to be exact, or held in on both sides, as in a cover class."""
        lower, upper = self.observed.lower, self.observed.upper
        inside = (lower > np.finfo(float).tiny) & (upper < self.family.body.upper)
        if self.observed.censored.any() and not inside.any():
            positive = "positive " if (upper == 0).any() else ""
            raise DataError(
                f"Every {positive}value of {self.column!r} is censored: each is only known to be "
                "below or above a limit, so nothing shows how large they are. Report the limits "
                'as bounds, or model whether a limit is passed, with family="binomial" and '
                "trials=1. Under upper=, a blank is no bound: repeat an exact value there."
            )

    def counts(self) -> None:
        y, name, trials = self.y, self.family.name, self.observed.trials
        remedy = "Give the number of successes, not their share." if trials is not None else ""
        self.refuse(
            y != np.floor(y),
            lambda _: f"{name} is for whole counts. {remedy or f'Use {self._fitting()}.'}",
        )
        if y.max() > limits.COUNT:
            raise LimitError(
                f"The outcome {self.column!r} is {y.max():g} in {self.place(int(y.argmax()))}, "
                f"and a count may be at most {limits.COUNT:,}. Use a gamma body for such amounts."
            )
        if trials is not None:
            self.refuse(
                y > trials,
                lambda at: (
                    f"its total is {_plain(trials[at])}, and a count cannot be above its total. "
                    "Correct one of them; trials= is the number of all cases, not of the failures."
                ),
            )

    def _above_one(self, _: int) -> str:
        column = self.column
        name = column if column.isidentifier() else f"`{column}`"
        if "(" in column and column.endswith(")"):
            name = column.removeprefix("I") if column.startswith("I(") else column
        return (
            f"{self.family.name} is for proportions, from 0 to 1. If these are percentages, write "
            f"I({name}/100) ~ …; otherwise use {self._fitting()}."
        )

    def amounts(self) -> None:
        family, lower, upper = self.family, self.observed.lower, self.observed.upper
        self.refuse(upper > family.body.upper, self._above_one)
        if not family.gate.gives_ones:
            said = f'{family.name} gives no exact ones. Use family="zero_one_inflated_beta".'
            self.refuse(lower == family.body.upper, lambda _: said)
        if not family.gives_zeros:
            gated = gated_names(family.body.name)[0]
            self.refuse(
                upper == 0, lambda _: f'{family.name} gives no exact zeros. Use family="{gated}".'
            )


def check_outcome(
    family: Family, observed: Observations, column: str, place: Callable[[int], str]
) -> None:
    """`place` names the row at a position."""
    check = _Check(family, observed, column, place)
    check.any_family()
    if family.body.discrete:
        check.counts()
    else:
        check.amounts()
    check.sizes_are_known()
