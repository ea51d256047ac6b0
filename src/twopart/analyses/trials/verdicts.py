"""Whether a trial's answer agrees with its data."""

from functools import cached_property

import numpy as np
import pandas as pd

from twopart.analyses.trials.findings import Findings
from twopart.analyses.trials.means import Means
from twopart.analyses.trials.sentences import choice
from twopart.api import Check
from twopart.checking.checks import AGREES
from twopart.tables.text import number

FAITHFUL = 0.7, 1.35  # the fitted means over the observed ones, all treatments together
_TWOFOLD = 2.0
_SMALL = 0.02  # of the largest mean; below it, a factor of two is a few specks
_OF_ZEROS = ("share of zeros", "zeros by group")


def _means_verdict(trial: Findings) -> str | None:
    """Each treatment in its own plots is set beside those plots, so blocks explain no gap."""
    design, observed = trial.design, trial.fit.observed
    unit = trial.models.measure.maximum or 1
    draws = Means(trial.fit, design, trial.reach, "mean", unit).own_plots
    lower, fitted, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=1)
    sizes = np.bincount(design.treatment, design.weights)
    least, most = (
        unit * np.bincount(design.treatment, design.weights * each) / sizes
        for each in (observed.lower, observed.upper)
    )
    seen = np.clip(fitted, least, most)  # with censoring, the nearest that the plots' mean can be
    with np.errstate(all="ignore"):
        gaps = np.where(seen >= _SMALL * seen.max(), np.abs(np.log(fitted / seen)), 0)

    def example(among: np.ndarray) -> str:
        k = int(np.where(among, gaps, -1).argmax())
        return (
            f"{design.names[k]} is fitted at {number(fitted[k])} for an observed {number(seen[k])}"
        )

    together = fitted.sum() / seen.sum()
    if not FAITHFUL[0] <= together <= FAITHFUL[1]:
        times = number(together, 2)
        return f"The fitted means add up to {times} times the observed ones: {example(seen > 0)}."
    far = (gaps > np.log(_TWOFOLD)) & ((seen < lower) | (seen > upper))
    if far.any():
        return f"A fitted mean is far from its plots' own: {example(far)}."
    return None


def _without_remedies(check: Check) -> pd.DataFrame:
    """Those are for users who write their own formulas."""
    return check.table.rename_axis(columns=None).assign(verdict=check.findings)


class Checked(Findings):
    @cached_property
    def predictive_check(self) -> Check:
        return self.fit.check()

    @cached_property
    def checks(self) -> pd.DataFrame:
        """That of the means, and the predictive ones. Zeros are judged in their own model."""
        table = _without_remedies(self.predictive_check)
        if not self.priors_given:  # a trial's own are defaults, though its model was handed them
            table = table[table["check"] != "prior"]
        if self.presence is not self.fit:
            table = table[~table["check"].isin(_OF_ZEROS)]
            if (self.y == 0).any():
                of_zeros = _without_remedies(self.presence.check())
                table = pd.concat([of_zeros[of_zeros["check"].isin(_OF_ZEROS)], table])
        failure = _means_verdict(self)
        verdict = failure or AGREES
        means = {"check": "means", "p_value": np.nan, "ok": not failure, "verdict": verdict}
        return pd.concat([pd.DataFrame([means]), table], ignore_index=True)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What has to stand beside the answer."""
        failed = self.checks[~self.checks["ok"]]
        said = [
            f"A check failed for {self.outcome} ({name}). {verdict}"
            for name, verdict in zip(failed["check"], failed["verdict"], strict=True)
        ]
        if self.presence is not self.fit and self.presence.warning:
            said.append(f"The chance of a zero is unreliable. {self.presence.diagnostics}")
        return tuple(said)

    @property
    def choice(self) -> str:
        """Which model is reported, and why."""
        return choice(self)
