"""From draws of the arms' means to effects and lifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments.corrected import SHAPE
from twopart.analyses.experiments.roles import Questions, Roles
from twopart.api import Estimate
from twopart.tables import label

UNBOUNDED = "A lift is unbounded where the control's mean may be 0."
UNDEFINED = "A lift is undefined where the control's mean is negative."


@dataclass(frozen=True)
class Setup:
    outcome: str
    arms: list[Any]  # the control first
    roles: Roles
    questions: Questions
    inputs: tuple[Path, ...]  # the files behind it
    outcomes: int  # that were looked at together

    @property
    def treatment(self) -> str:
        return str(self.roles.treatment)

    @property
    def measure(self) -> str:
        return self.roles.measure(self.outcome)

    def name(self, arm: Any) -> str:
        return label(arm) if isinstance(arm, str) else f"{self.treatment} = {label(arm)}"

    def estimate(
        self,
        values: np.ndarray,
        title: str,
        keys: pd.DataFrame | None = None,
        within: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> Estimate:
        """Without `keys`, its rows are the arms, or those but the control."""
        keys = self.arm_keys(len(values)) if keys is None else keys
        made = Estimate(keys, values, SHAPE, title, None, within, notes, self.inputs)
        made.interval = self.questions.interval
        return made

    def arm_keys(self, count: int) -> pd.DataFrame:
        return pd.DataFrame({self.treatment: self.arms[-count:]})


def bounded_means(draws: np.ndarray, bounds: tuple[float, float], ratio: bool) -> np.ndarray:
    """(arm, draw), from (column, arm, draw). A ratio's denominator is the second column."""
    means = np.clip(draws[0], *bounds)
    if not ratio:
        return means
    middle = np.median(draws[1], axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        return np.where(middle > 0, means / np.maximum(draws[1], 0.01 * middle), np.nan)


def lifts(means: np.ndarray) -> np.ndarray:
    """Of the arms but the control, which are along the last axis but one."""
    control = means[..., :1, :]
    effects, tiny = means[..., 1:, :] - control, 1e-9 * np.abs(control).max(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        endless = np.where(effects == 0, 0, effects * np.inf)
        found = np.where(control > tiny, effects / control, endless)
    return np.where(np.median(control, axis=-1, keepdims=True) < -tiny, np.nan, found)


def lift_notes(values: np.ndarray, interval: float) -> list[str]:
    endless = np.maximum(np.mean(values == np.inf, axis=1), np.mean(values == -np.inf, axis=1))
    said = {UNBOUNDED: endless >= (1 - interval) / 2, UNDEFINED: np.isnan(values)}
    return [note for note, rows in said.items() if rows.any()]


@dataclass(frozen=True, repr=False)
class Effects:
    """One measure's means, and each arm's effect on it against the control."""

    setup: Setup
    measure: str
    _means: np.ndarray  # (arm, draw)

    @cached_property
    def means(self) -> Estimate:
        """Every arm's corrected mean, the control's too."""
        return self.setup.estimate(self._means, self.measure)

    @cached_property
    def ate(self) -> Estimate:
        """The corrected average treatment effect."""
        return self.setup.estimate(
            self._means[1:] - self._means[0], f"effect on the {self.measure}"
        )

    @cached_property
    def lift(self) -> Estimate:
        values = lifts(self._means)
        notes = lift_notes(values, self.setup.questions.interval)
        return self.setup.estimate(values, f"lift in the {self.measure}", notes=notes)

    @property
    def directions(self) -> np.ndarray:
        """For each arm: 1 or −1 if its interval excludes 0, and otherwise 0."""
        table = self.ate.table
        return (table["lower"] > 0).to_numpy(int) - (table["upper"] < 0).to_numpy(int)

    def __repr__(self) -> str:
        return f"{self.ate!r}\n\n{self.lift!r}"
