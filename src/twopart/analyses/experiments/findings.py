"""What an experiment found, with no model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from twopart.analyses.experiments.baselines import difference_in_means
from twopart.analyses.experiments.basis import Basis
from twopart.analyses.experiments.effects import Effects
from twopart.analyses.experiments.rows import Rows
from twopart.analyses.experiments.segments import Segments
from twopart.api import Estimate
from twopart.errors import ModelError
from twopart.results.letters import clear_among


@dataclass(frozen=True, repr=False)
class Findings(Effects):
    """Effects have a row for each arm but the control."""

    _rows: Rows
    _basis: Basis
    _taking_part: np.ndarray  # (arm, draw)
    _from_data: np.ndarray  # the effects, before any prior on the lift
    # Where the headline is per something that the treatment may change, as visits or a cluster's
    # rows are: the effects on the outcome's total for each unit of assignment, and on that thing's.
    per_unit: Effects | None
    denominator: Effects | None
    _segments: Segments | None
    strata: pd.DataFrame  # the arms' sizes in each, and their p-value
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def strata_columns(self) -> list[str]:
        """Those that were named, and covariates that were treated so."""
        return list(self.strata.columns[: -len(self.setup.arms) - 1])

    @property
    def comparisons(self) -> int:
        """Of an arm with the control, over all the outcomes of the call."""
        return (len(self.setup.arms) - 1) * self.setup.outcomes

    @cached_property
    def clear(self) -> np.ndarray:
        """For each arm, whether its effect excludes 0 after the allowance for all comparisons."""
        alone = self.directions != 0
        if self.comparisons == 1:
            return alone
        return alone & clear_among(self.ate.values, self.comparisons, self.setup.questions.interval)

    @property
    def has_zeros(self) -> bool:
        return bool((self._rows.y == 0).any())

    @cached_property
    def p_zero_effect(self) -> Estimate:
        setup, change = self.setup, self._taking_part[0] - self._taking_part[1:]
        return setup.estimate(
            change, f"effect on the chance that {setup.outcome} is zero, per {setup.roles.row_word}"
        )

    @cached_property
    def participation_effect(self) -> Estimate:
        """More take part: the change in the share of positives, at the two arms' average amount."""
        if self.setup.roles.per:
            raise ModelError("The effect on a ratio has no such parts. Leave out per=.")
        # An arm with no buyers has no amount, whatever its draws say.
        seen = np.bincount(self._rows.units.arm, self._rows.y != 0)[:, None] > 0
        least = 0.2 * np.median(self._taking_part, axis=1, keepdims=True)
        amounts = seen * self._means / np.maximum(self._taking_part, least + 1e-300)
        average = (amounts[1:] + amounts[0]) / np.maximum(1 * seen[1:] + seen[0], 1)
        title = f"effect on the {self.measure} as more take part"
        return self.setup.estimate(-self.p_zero_effect.values * average, title)

    @cached_property
    def amount_effect(self) -> Estimate:
        """Each spends more: the rest of the effect, so that the two add up in every draw."""
        rest = self.ate.values - self.participation_effect.values
        return self.setup.estimate(rest, f"effect on the {self.measure} as each gives more")

    @property
    def by_segment(self) -> Segments:
        if self._segments is None:
            raise ModelError("Name the column of segments with by= when you run the experiment.")
        return self._segments

    @property
    def segments(self) -> Estimate:
        """The corrected effect within each segment. No lift prior applies to segments."""
        return self.by_segment.effects

    @property
    def segment_lifts(self) -> Estimate:
        return self.by_segment.lifts

    @property
    def segment_differences(self) -> Estimate:
        """Of the effects, between the segments of one column."""
        return self.by_segment.differences

    @property
    def segment_lift_differences(self) -> Estimate:
        return self.by_segment.lift_differences

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's size, mean and chance of being best, and the expected loss of choosing it."""
        best, units = self.setup.questions.best, self._rows.units
        table, rows = (
            self.means.rank(best).drop(columns=["mean", "sd"]),
            np.bincount(units.arm, units.weights),
        )
        table.insert(1, "rows", rows.round().astype(int))
        table.insert(
            2, "share_zero", np.bincount(units.arm, units.weights * (self._rows.y == 0)) / rows
        )
        signed = self._means * (1 if best == "highest" else -1)
        return table.assign(expected_loss=(signed.max(axis=0) - signed).mean(axis=1))

    @cached_property
    def difference_in_means(self) -> pd.DataFrame:
        return difference_in_means(self._rows, self.setup.questions.interval)
