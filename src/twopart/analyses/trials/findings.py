"""What a trial found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.presets import STRUCTURES
from twopart.api import Estimate, Fit
from twopart.tables import combined_levels, label


@dataclass(frozen=True, repr=False)
class Findings:
    fit: Fit  # the one reported
    name: str
    structure: int
    treatment: str
    block: list[str]
    control: Any
    quantity: str
    best: str
    own_blocks: bool
    fits: dict[str, Fit]
    comparison: pd.DataFrame | None
    notes: tuple[str, ...]

    def estimate(self, quantity: str, fit: Fit | None = None) -> Estimate:
        """By treatment: each in all the observed blocks, unless its own were asked for."""
        fit = fit or self.fit
        return (
            fit.average(quantity, self.treatment)
            if self.own_blocks
            else fit.marginal(self.treatment, quantity)
        )

    @cached_property
    def overall(self) -> Estimate:
        return self.estimate(self.quantity)

    @cached_property
    def p_zero(self) -> Estimate:
        return self.estimate("p_zero")

    @cached_property
    def level(self) -> Estimate:
        """The median or the mean where the outcome is positive, whichever the body models."""
        median = self.fit.family.parts["level"].meaning == "median"
        return self.estimate("median_positive" if median else "mean_positive")

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self.overall.rank(self.best)

    @cached_property
    def reduction(self) -> Estimate | None:
        """1 − the treatment's overall value over the control's."""
        if self.control is None:
            return None
        ratios = self.overall.contrasts("ratio", self.control)
        return ratios.transformed(lambda ratio: 1 - ratio, f"reduction in the {self.overall.title}")

    @cached_property
    def below_control(self) -> np.ndarray:
        return self.overall.contrasts(reference=self.control).prob(below=0)

    @cached_property
    def above_control(self) -> np.ndarray:
        return self.overall.contrasts(reference=self.control).prob(above=0)

    def data_summary(self, by: list[str]) -> pd.DataFrame:
        """The plots' own figures, with and without their zeros."""
        codes, levels = combined_levels(self.fit.data, by)
        y = pd.Series(self.fit.y)
        table = pd.DataFrame({":".join(by): [":".join(map(label, each)) for each in levels]})
        own = {"plots": np.bincount(codes), "zeros": np.bincount(codes, y == 0).astype(int)}
        for suffix, values in (("", y), ("_positive", y.where(y > 0))):
            own |= {
                f"{n}{suffix}": values.groupby(codes).agg(f)
                for n, f in (("mean", "mean"), ("median", "median"), ("sd", "std"))
            }
        return pd.concat([table, pd.DataFrame(own)], axis=1)

    @property
    def choice(self) -> str:
        """Which model is reported, and why."""
        said = f"{self.name}, in which {STRUCTURES[self.structure]}"
        if self.comparison is None:
            return f"Reported: {said}."
        table = self.comparison
        alike = [name for name in table.index[~table["clearly_worse"]] if name != self.name]
        among = "" if table["converged"].all() else " that converged"
        reason = (
            f"Reported: {said}. Of the {len(table)} models{among}, it best predicts left-out plots."
        )
        if not alike:
            return f"{reason} Every other is clearly worse."
        rest = "any of the others" if len(alike) == len(table) - 1 > 2 else "; ".join(alike)
        winners = {
            label(
                self.estimate(self.quantity, self.fits[n])
                .rank(self.best)
                .sort_values("rank")
                .iloc[0, 0]
            )
            for n in (self.name, *alike)
        }
        agreed = (
            "They all put the same treatment first."
            if len(winners) == 1
            else f"They differ on which treatment comes first: {', '.join(sorted(winners))}."
        )
        return f"{reason} The data cannot tell it apart from {rest}. {agreed}"
