"""What an experiment found."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments.baselines import least_squares
from twopart.analyses.experiments.corrected import Units
from twopart.analyses.experiments.warehouse import WEIGHT, Cells
from twopart.api import Estimate, Fit
from twopart.compiled.threads import map_threads
from twopart.errors import LimitError, ModelError
from twopart.fitting import Problem
from twopart.priors import ScalarPrior
from twopart.results import quantile
from twopart.results.batches import map_blocks
from twopart.results.estimate import compared
from twopart.results.row_samples import SampledAverages, stand_ins
from twopart.tables import label

MOST_ROWS = 5000
MOST_QUANTILE_ROWS = 1000


@dataclass(frozen=True)
class Setup:
    outcome: str
    treatment: str
    arms: list[Any]  # the control first
    covariates: list[str]
    cluster: str | None
    by: str | None
    family_was_chosen: bool
    lift_prior: ScalarPrior | None
    threshold: float | None
    quantiles: tuple[float, ...]
    best: str

    def assigned(self, frame: pd.DataFrame, arm: Any) -> pd.DataFrame:
        return frame.assign(
            **{self.treatment: pd.Series(arm, frame.index, frame[self.treatment].dtype)}
        )

    def name(self, arm: Any) -> str:
        return label(arm) if isinstance(arm, str) else f"{self.treatment} = {label(arm)}"


@dataclass(frozen=True, repr=False)
class Findings:
    """Effects have a row for each arm but the control. `model_…` ones rest on the model."""

    setup: Setup
    fit: Fit
    _units: Units
    _cells: Cells
    _means: np.ndarray  # corrected, (arm, draw)
    _taking_part: np.ndarray
    _segments: tuple[list[Any], np.ndarray] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]  # conflicts with a prior, and with the allocation

    def _estimate(self, values: np.ndarray, title: str, fit: Fit | None = None) -> Estimate:
        keys = pd.DataFrame({self.setup.treatment: self.setup.arms[-len(values) :]})
        return (fit or self.fit).estimate(keys, values, title.format(self.setup.outcome))

    @cached_property
    def means(self) -> Estimate:
        """Every arm's corrected mean, the control's too."""
        return self._estimate(self._means, "mean of {}")

    @cached_property
    def ate(self) -> Estimate:
        """The corrected average treatment effect: the headline."""
        return self._estimate(self._means[1:] - self._means[0], "effect on the mean of {}")

    @cached_property
    def lift(self) -> Estimate:
        # Where a draw of the control's mean is not positive, the lift has no upper bound.
        control = np.maximum(self._means[0], 1e-12 * np.median(self._means[0]))
        return self._estimate(
            compared(self._means[1:], control, "ratio") - 1, "lift in the mean of {}"
        )

    @cached_property
    def p_zero_effect(self) -> Estimate:
        change = self._taking_part[0] - self._taking_part[1:]
        return self._estimate(change, "effect on the chance that {} is zero")

    @cached_property
    def participation_effect(self) -> Estimate:
        """More take part: the change in the share of positives, at the two arms' average amount."""
        with np.errstate(all="ignore"):
            amounts = np.where(self._taking_part > 0, self._means / self._taking_part, np.nan)
            both = np.stack([amounts[1:], np.broadcast_to(amounts[0], amounts[1:].shape)])
            average = np.nan_to_num(np.nansum(both, axis=0) / (~np.isnan(both)).sum(axis=0))
        return self._estimate(
            -self.p_zero_effect.values * average, "effect on {} as more take part"
        )

    @cached_property
    def amount_effect(self) -> Estimate:
        """Each spends more: the rest of the effect, so that the two add up in every draw."""
        rest = self.ate.values - self.participation_effect.values
        return self._estimate(rest, "effect on {} as each gives more")

    @cached_property
    def segments(self) -> Estimate:
        """The corrected effect within each segment. No lift prior applies to these."""
        if self._segments is None:
            raise ModelError("Name the column of segments with by= when you run the experiment.")
        names, means = self._segments
        keys = pd.MultiIndex.from_product(
            [names, self.setup.arms[1:]], names=[self.setup.by, self.setup.treatment]
        )
        values = (means[:, 1:] - means[:, :1]).reshape(len(keys), -1)
        within = [str(self.setup.by)]
        return self.fit.estimate(keys.to_frame(index=False), values, self.ate.title, within)

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's size, mean and chance of being best, and the expected loss of choosing it."""
        table, units = self.means.rank(self.setup.best).drop(columns=["mean", "sd"]), self._units
        table.insert(1, "rows", np.bincount(units.arm, units.weights).round().astype(int))
        table.insert(
            2,
            "share_zero",
            np.bincount(units.arm, units.weights * (self._cells.y == 0))
            / np.bincount(units.arm, units.weights),
        )
        signed = self._means * (1 if self.setup.best == "highest" else -1)
        return table.assign(expected_loss=(signed.max(axis=0) - signed).mean(axis=1))

    @property
    def summarised(self) -> bool:
        """Whether the fit's rows only stand in for the cells of a lazy frame."""
        return WEIGHT in self._cells.frame

    def _modelled(self, quantity: str, fit: Fit) -> Estimate:
        # Rows with categories alone fall into a few patterns, and need no sampling.
        numbers = any(name not in fit.design.categories for name in self.setup.covariates)
        averages = SampledAverages(fit, MOST_ROWS if numbers else fit.n_rows)
        change = averages.estimate(quantity, lambda rows: rows.effect(self.setup.treatment))
        title = "mean of {}" if quantity == "mean" else "chance that {} is zero"
        return self._estimate(change.values, f"model's own effect on the {title}", fit)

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
            few, own = self.setup.assigned(rows, arm), q
            if rows is not self.fit.data:
                # At one draw, all the rows say what share lies below the stand-ins' quantile.
                rough = _Mixture(point, few, weights)
                whole = _Mixture(point, self.setup.assigned(self.fit.data, arm), self.fit.weights)
                there = rough.quantile(q)
                own = np.clip(q + rough.below(there) - whole.below(there), q / 2, (1 + q) / 2)
            values.append(_Mixture(fewer, few, weights).quantile(own))
        change = np.array(values[1:]) - values[0]
        return self._estimate(change, f"model's own effect on the {title}", fewer)

    @cached_property
    def difference_in_means(self) -> pd.DataFrame:
        units, count = self._units, len(self.setup.arms)
        x = np.column_stack([np.ones(len(units.arm)), units.arm[:, None] == np.arange(1, count)])
        return least_squares(units, x, self._cells.y, self._cells.variance, count)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Our estimates beside the difference in means, OLS, and OLS on log(y + 1)."""
        units, cells, count = self._units, self._cells, len(self.setup.arms)
        kept = ["estimate", "lower", "upper"]
        tables = {
            "corrected (headline)": self.ate.table[kept],
            "model's own": self.model_ate.table[kept],
            "difference in means": self.difference_in_means,
        }
        with suppress(LimitError):  # OLS needs every column in full
            x = self.fit.layout.parts["level"].written_out()
            tables["OLS"] = least_squares(units, x, cells.y, cells.variance, count)
            if not self.summarised:  # the cells of a lazy frame do not hold this sum
                tables["OLS on log(y + 1), in logs"] = least_squares(
                    units, x, np.log1p(cells.y), cells.variance, count
                )
        labelled = [
            pd.concat([self.ate.keys.assign(method=k), table], axis=1)
            for k, table in tables.items()
        ]
        return pd.concat(labelled).sort_index(kind="stable").reset_index(drop=True)

    @cached_property
    def disagrees(self) -> np.ndarray:
        """For each arm, whether either estimate of the effect is outside the other's interval."""
        pairs = (self.ate.table, self.model_ate.table), (self.model_ate.table, self.ate.table)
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
