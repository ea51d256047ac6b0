"""What an experiment found by its two-part model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments.baselines import regressions
from twopart.analyses.experiments.findings import Findings
from twopart.analyses.experiments.model import ModelData
from twopart.api import Estimate, Fit
from twopart.compiled.threads import map_threads, serial_algebra
from twopart.errors import TwopartError
from twopart.fitting import Problem
from twopart.results import quantile
from twopart.results.batches import map_blocks
from twopart.results.row_samples import SampledAverages, stand_ins

MOST_ROWS = 5000
MOST_QUANTILE_ROWS = 1000


@dataclass(frozen=True, repr=False)
class Modelled(Findings):
    """The model is of the outcome per row, or per unit, and knows nothing of `per`."""

    _model_data: ModelData

    @property
    def fit(self) -> Fit:
        return self._model_data.fitted

    @property
    def model_notes(self) -> list[str]:
        return self._model_data.fitted.design.alias_notes()

    @property
    def family_was_given(self) -> bool:
        return self._model_data.options.family is not None

    @property
    def summarised(self) -> bool:
        """Whether the fit's rows only stand in for the cells of a lazy frame."""
        return self._model_data.summarised

    @cached_property
    def why_no_model(self) -> str | None:
        """Why the model's effects cannot stand beside the headline, if they cannot."""
        if self.setup.roles.per:
            return "No model is shown, since the headline is a ratio."
        if self._model_data.has_negatives:
            return "No model is shown, since a two-part model gives no negative values."
        try:
            undefined = self.model_ate.table["estimate"].hasnans
        except TwopartError as error:
            return f"No model is shown. {error}"
        return "No model is shown, since its terms determine the arm." if undefined else None

    def _assigned(self, frame: pd.DataFrame, arm: Any) -> pd.DataFrame:
        name = self.setup.treatment
        return frame.assign(**{name: pd.Series(arm, frame.index, frame[name].dtype)})

    def _of_model(self, fit: Fit, values: np.ndarray, what: str) -> Estimate:
        made = fit.estimate(
            self.setup.arm_keys(len(values)), values, f"model's own effect on the {what}"
        )
        made.interval = self.setup.questions.interval
        return made

    def _modelled(self, quantity: str, fit: Fit) -> Estimate:
        # Rows with categories alone fall into a few patterns, and need no sampling.
        names = set(fit.design.formulas.predictors) - {
            self.setup.treatment,
            self.setup.roles.cluster,
        }
        numbers = any(name not in fit.design.categories for name in names)
        averages = SampledAverages(fit, MOST_ROWS if numbers else fit.n_rows)
        change = averages.estimate(quantity, lambda rows: rows.effect(self.setup.treatment))
        outcome, word = self.setup.outcome, self.setup.roles.row_word
        what = f"mean of {outcome}" if quantity == "mean" else f"chance that {outcome} is zero,"
        return self._of_model(fit, change.values, f"{what} per {word}")

    @cached_property
    def model_ate(self) -> Estimate:
        return self._modelled("mean", self.fit)

    @cached_property
    def model_p_zero_effect(self) -> Estimate:
        return self._modelled("p_zero", self.fit)

    @cached_property
    def prior_effects(self) -> tuple[Estimate, Estimate]:
        """What the model's priors imply for the effects on the mean and on the chance of a zero."""
        prior = Fit.of(Problem.of(self.fit).sample_prior(self.fit.seed, 1000))
        return self._modelled("mean", prior), self._modelled("p_zero", prior)

    def quantile_effect(self, q: float = 0.5) -> Estimate:
        """The effect on a quantile of the whole population's outcome. It rests on the model."""
        title, fewer, point = quantile(q).label, self.fit.thinned(400), self.fit.at_median()
        (rows, weights), values = stand_ins(self.fit, MOST_QUANTILE_ROWS), []
        for arm in self.setup.arms:
            few, own = self._assigned(rows, arm), q
            if rows is not self.fit.data:
                # At one draw, all the rows say what share lies below the stand-ins' quantile.
                rough = _Mixture(point, few, weights)
                whole = _Mixture(point, self._assigned(self.fit.data, arm), self.fit.weights)
                there = rough.quantile(q)
                own = np.clip(q + rough.below(there) - whole.below(there), q / 2, (1 + q) / 2)
            values.append(_Mixture(fewer, few, weights).quantile(own))
        what = f"{title.format(self.setup.outcome)} per {self.setup.roles.row_word}"
        return self._of_model(fewer, np.array(values[1:]) - values[0], what)

    @cached_property
    @serial_algebra()
    def comparison(self) -> pd.DataFrame:
        """Our estimates beside the difference in means, OLS, and OLS on log(y + 1)."""
        kept, modelled = ["estimate", "lower", "upper"], self.why_no_model is None
        tables = {"corrected (headline)": self.ate.table[kept]}
        tables |= {"model's own": self.model_ate.table[kept]} if modelled else {}
        tables["difference in means"] = self.difference_in_means
        with_logs = modelled and not self.summarised  # a lazy frame's cells do not hold that sum
        tables |= regressions(self._rows, self._basis, self.setup.questions.interval, with_logs)
        labelled = [
            pd.concat([self.ate.keys.assign(method=k), table], axis=1)
            for k, table in tables.items()
        ]
        return pd.concat(labelled).sort_index(kind="stable").reset_index(drop=True)

    @cached_property
    def disagrees(self) -> np.ndarray:
        """For each arm, whether either estimate of the effect is outside the other's interval."""
        if self.why_no_model:
            return np.zeros(len(self.ate), bool)
        ours, its = self.setup.estimate(self._from_data, "").table, self.model_ate.table
        pairs = (ours, its), (its, ours)
        return np.any([~a["estimate"].between(b["lower"], b["upper"]) for a, b in pairs], axis=0)


class _Mixture:
    """The law of the outcome of a row picked by its weight, in each draw."""

    def __init__(self, fit: Fit, frame: pd.DataFrame, weights: np.ndarray) -> None:
        predictor, self._body = fit.predictor(frame), fit.family.body
        patterns, rows = predictor.distinct()
        shares = np.bincount(patterns, weights) / weights.sum()
        blocks = map_blocks(
            lambda at: (predictor.law(rows[at]), shares[at]), len(rows), predictor.draws
        )
        self._laws = list(blocks)

    def below(self, y: Any) -> np.ndarray:
        return np.sum(map_threads(lambda pair: pair[1] @ pair[0].cdf(y), self._laws), axis=0)

    def quantile(self, q: Any) -> np.ndarray:
        """By bisection on the log scale."""
        # Markov's inequality bounds the quantile from above.
        high = np.log(sum(own @ law.mean() for law, own in self._laws) / (1 - q))
        low = high - 25
        for _ in range(20):
            middle = (low + high) / 2
            reached = self.below(np.exp(middle)) >= q
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        found = np.minimum(np.exp(high), self._body.upper)
        return np.where(
            self.below(0.0) >= q, 0.0, np.floor(found) if self._body.discrete else found
        )
