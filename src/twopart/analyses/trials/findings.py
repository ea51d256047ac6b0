"""What a trial found."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.trials.design import TrialDesign
from twopart.analyses.trials.factorials import Factorial
from twopart.analyses.trials.fits import fit_all
from twopart.analyses.trials.means import Means
from twopart.analyses.trials.models import TrialModels
from twopart.analyses.trials.reach import Reach
from twopart.api import Estimate, Fit
from twopart.errors import ModelError, TwopartError, quietly
from twopart.results.estimate import compared
from twopart.results.quantities import resolve
from twopart.tables import Source, label

_IN_UNITS = ("mean", "median", "mean_positive", "median_positive")
# Answers other than the headline get about so many rows × treatments × draws, or the fewest draws.
_SIDE_WORK, _FEWEST_DRAWS = 100_000_000, 400


@dataclass(frozen=True)
class Wording:
    """How figures and reports name things."""

    title: str | None = None
    unit: str | None = None
    labels: Mapping[Any, str] = field(default_factory=dict)  # for columns and for their levels

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Mapping):
            raise ModelError('labels maps columns or levels to words: {"dw": "Dry weight"}.')

    @cached_property
    def _words(self) -> dict[str, str]:
        return {label(key): words for key, words in self.labels.items()}

    def of(self, name: Any) -> str:
        """A column, a level, or a tuple of levels."""
        if isinstance(name, tuple):
            return ", ".join(map(self.of, name))
        return str(self._words.get(label(name), label(name)))

    def crossed(self, factors: list[str]) -> str:
        return " × ".join(map(self.of, factors))

    def changed(self, title: str | None, unit: str | None, labels: Any) -> "Wording":
        given = Wording(title, unit, labels or {})
        return Wording(title or self.title, unit or self.unit, {**self.labels, **given.labels})

    def with_unit(self, name: str) -> str:
        return f"{self.of(name)} ({self.unit})" if self.unit else self.of(name)


@dataclass(frozen=True, repr=False, kw_only=True)
class Findings:
    """Estimates have a key column for each factor, and are in the outcome's own units."""

    fit: Fit  # the one reported
    name: str
    structure: int | None  # which of the paper's models that is, if any
    models: TrialModels
    reach: Reach
    control_at: int | None  # among the treatments
    quantity: str
    best: str
    own_blocks: bool
    priors_given: bool
    fits: dict[str, Fit]  # of the paper's models, if they were asked for
    comparison: pd.DataFrame | None
    notes: tuple[str, ...]
    wording: Wording

    @property
    def design(self) -> TrialDesign:
        return self.models.design

    @property
    def outcome(self) -> str:
        return label(self.models.measure.name)

    @property
    def treatment(self) -> str | list[str]:
        factors = self.design.columns.factors
        return factors[0] if len(factors) == 1 else factors

    @property
    def block(self) -> list[str]:
        return self.design.block_columns

    @property
    def control(self) -> Any:
        """Its level, or with several factors a tuple of them."""
        if self.control_at is None:
            return None
        levels = list(self.design.treatments.itertuples(index=False, name=None))[self.control_at]
        return levels[0] if len(levels) == 1 else levels

    # The treatments.

    def _means_of(self, quantity: str, fit: Fit) -> Means:
        unit = self.models.measure.maximum if quantity in _IN_UNITS else None
        return Means(fit, self.design, self.reach, quantity, unit or 1.0)

    @cached_property
    def means(self) -> Means:
        return self._means_of(self.quantity, self.fit)

    def _title(self, quantity: str) -> str:
        return resolve(quantity, self.fit.family).label.format(self.outcome)

    def _shown(self, means: Means) -> np.ndarray:
        return means.own_plots if self.own_blocks else means.where_grown

    def aside(self, quantity: str, fit: Fit) -> Estimate:
        """From another fit of this trial; with fewer draws, if the trial is large."""
        draws = max(_SIDE_WORK // (len(self.y) * len(self.design.names)), _FEWEST_DRAWS)
        fewer = fit is not self.fit and draws < fit.sample.size
        return self.estimate(quantity, fit.thinned(draws) if fewer else fit)

    def estimate(self, quantity: str, fit: Fit | None = None) -> Estimate:
        """Any quantity by treatment, from the reported fit or another of this trial."""
        fit = fit or self.fit
        reported = fit is self.fit and quantity == self.quantity
        means = self.means if reported else self._means_of(quantity, fit)
        return fit.estimate(self.design.treatments, self._shown(means), self._title(quantity))

    def _estimate(
        self, keys: pd.DataFrame, values: np.ndarray, title: str = "", within: Sequence[str] = ()
    ) -> Estimate:
        return self.fit.estimate(keys, values, title or self._title(self.quantity), within)

    @cached_property
    def overall(self) -> Estimate:
        """Each treatment on all the plots of the sites where it was grown."""
        return self.estimate(self.quantity)

    @cached_property
    def _comparable(self) -> Estimate:
        if self.own_blocks or self.reach.everywhere:
            return self.overall
        return self._estimate(self.design.treatments, self.means.everywhere)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        ranked = self._comparable.rank(self.best)
        return self.overall.table.assign(rank=ranked["rank"], p_best=ranked["p_best"])

    @property
    def best_first(self) -> np.ndarray:
        """The treatments' positions, in order of rank."""
        return np.argsort(self.ranks["rank"].to_numpy(), kind="stable")

    @cached_property
    def shares(self) -> Estimate:
        """For counts out of totals: each treatment's mean proportion."""
        return self.estimate("proportion")

    @cached_property
    def letters(self) -> pd.DataFrame:
        """Treatments that share no letter clearly differ, allowing for all the comparisons."""
        return self.overall.table.assign(
            letters=self._comparable.letters(best=self.best)["letters"]
        )

    @cached_property
    def presence(self) -> Fit:
        """The fit that the chance of a zero comes from."""
        separate = None if self.fit.family.named("gate") else self.models.presence()
        if separate is None:
            return self.fit
        with quietly():
            return separate[0].fit(Source.of_rows(separate[1]), seed=self.fit.seed, robust=False)

    @cached_property
    def p_zero(self) -> Estimate:
        return self.aside("p_zero", self.presence)

    @cached_property
    def level(self) -> Estimate:
        """The median or the mean where the outcome is positive, whichever the body models."""
        if self.presence is self.fit:
            median = self.fit.family.parts["level"].meaning == "median"
            return self.estimate("median_positive" if median else "mean_positive")
        mean, zero = self.estimate("mean").values, self.p_zero.values
        positive = 1 - zero.take(range(mean.shape[1]), axis=1, mode="wrap")
        values = np.minimum(mean / positive, self.models.measure.maximum or np.inf)
        return self._estimate(self.design.treatments, values, title=self._title("mean_positive"))

    # Against the control.

    def _against_control(self, scale: str) -> Estimate:
        if self.control_at is None:
            raise ModelError("Name the control with control= when you analyse the trial.")
        values, keys = self.overall.values, self.design.treatments
        control = (
            values[[self.control_at]] if self.own_blocks else self.means.beside(self.control_at)
        )
        others = np.arange(len(keys)) != self.control_at
        result = self.overall.contrasts(scale, self.control)
        return result.transformed(lambda _: compared(values, control, scale)[others], result.title)

    @cached_property
    def reduction(self) -> Estimate | None:
        """1 − the treatment's overall value over the control's, at the same sites."""
        if self.control_at is None:
            return None
        title = f"reduction in the {self.overall.title}"
        return self._against_control("ratio").transformed(lambda ratio: 1 - ratio, title)

    @cached_property
    def below_control(self) -> np.ndarray:
        return self._against_control("difference").prob(below=0)

    @cached_property
    def above_control(self) -> np.ndarray:
        return self._against_control("difference").prob(above=0)

    # Factors, sites and dates.

    @cached_property
    def factorial(self) -> Factorial:
        return Factorial.within(self.design.treatments)

    def _factorial_values(self) -> np.ndarray:
        grown = self.reach.grown[:, self.factorial.cells.ravel()]
        return (self.overall if (grown == grown[:, :1]).all() else self._comparable).values

    def margin(self, *factors: str) -> Estimate:
        """Each combination of some factors' levels, averaged evenly over the other factors."""
        keys, values = self.factorial.margin(self._factorial_values(), *factors)
        return self._estimate(keys, values.reshape(len(keys), -1))

    def main_effect(self, factor: str) -> Estimate:
        """Each level, averaged evenly over the other factors, without any outside control."""
        if len(self.design.columns.factors) == 1 and factor == self.treatment:
            return self.overall
        return self.margin(factor)

    def interaction(self, first: str, second: str) -> Estimate:
        """How many times greater the ratio between two levels of one factor is at another level of
        the other, than at its first. At 1 the effects simply multiply."""
        keys, ratios = self.factorial.interaction(self._factorial_values(), first, second)
        return self._estimate(keys, ratios, title=f"ratio of ratios of the {self.overall.title}")

    def _by(self, columns: list[str], values: np.ndarray) -> Estimate:
        """From (level, treatment, draw), without the treatments that a level did not have."""
        level, treatment = np.nonzero(~np.isnan(values[..., 0]))
        pieces = self.design.levels(columns)[1].iloc[level], self.design.treatments.iloc[treatment]
        keys = pd.concat([each.reset_index(drop=True) for each in pieces], axis=1)
        return self._estimate(keys, values[level, treatment], within=columns)

    @cached_property
    def by_site(self) -> Estimate | None:
        """Each treatment at each site where it was grown, as it fared there."""
        sites = self.design.columns.site
        if not sites:
            return None
        if self.design.count(sites) == 1:
            return self._by(sites, self.means.where_grown[None])
        return self._by(sites, self.means.by_area())

    @cached_property
    def by_time(self) -> Estimate | None:
        time = self.design.columns.time
        return self._by([time], self.means.by_date()) if time else None

    # The data, and other models.

    @cached_property
    def y(self) -> np.ndarray:
        """Each row's outcome, with a stand-in if it is censored."""
        return self.fit.y * (self.models.measure.maximum or 1)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each row in the overall figures: 0 on a date that those leave out."""
        fair = self.reach.fair_dates[self.reach.area, self.design.date]
        return self.design.weights * (fair | self.own_blocks)

    def observed(self, by: list[str] | None = None) -> pd.Series:
        """The plots' own mean or median, by treatment or by these columns."""
        own = self.design.columns
        codes, keys = self.design.levels(by or own.factors)
        weights = self.design.weights if own.time in (by or ()) else self.weights
        if self.quantity == "median":
            values = pd.Series(self.y).where(weights > 0).groupby(codes).median().to_numpy()
        else:
            values = np.bincount(codes, weights * self.y) / np.bincount(codes, weights)
        return pd.Series(values, pd.MultiIndex.from_frame(keys), name="observed")

    def observed_beside(self, estimate: Estimate) -> np.ndarray:
        """For each row of an estimate by site or by date."""
        keys = estimate.keys
        return self.observed(list(keys)).reindex(pd.MultiIndex.from_frame(keys)).to_numpy()

    def observed_margin(self, *factors: str) -> np.ndarray:
        """For each row of `margin`."""
        return self.factorial.margin(self.observed().to_numpy()[:, None], *factors)[1].ravel()

    def observed_shares(self) -> np.ndarray:
        """For counts out of totals: each treatment's sum of the one over its sum of the other."""
        counts, totals = (
            np.bincount(self.design.treatment, self.weights * each)
            for each in (self.y, self.fit.observed.trials)
        )
        return counts / totals

    def data_summary(self, by: list[str]) -> pd.DataFrame:
        """The rows' own figures, with and without their zeros."""
        (codes, keys), y = self.design.levels(by), pd.Series(self.y)
        names = [":".join(map(label, each)) for each in keys.itertuples(index=False)]
        own = {"plots": pd.Series(self.design.plot).groupby(codes).nunique()}
        if self.design.n_plots < len(y):
            own["rows"] = y.groupby(codes).size()
        own["zeros"] = (y == 0).groupby(codes).sum()
        for suffix, values in (("", y), ("_positive", y.where(y > 0))):
            for name, function in (("mean", "mean"), ("median", "median"), ("sd", "std")):
                own[f"{name}{suffix}"] = values.groupby(codes).agg(function)
        return pd.concat([pd.DataFrame({":".join(by): names}), pd.DataFrame(own)], axis=1)

    @cached_property
    def other_fits(self) -> dict[str, Fit]:
        """The default model and the paper's four, but for the one reported. Those that fail are
        left out."""
        models, seed, family = self.models, self.fit.seed, self.models.paper_family(self.quantity)
        wanted = {f"Model {k} ({family})": models.paper(k, family, None) for k in range(4)}
        missing = {name: model for name, model in wanted.items() if name not in self.fits}
        fits = self.fits | fit_all(missing, self.design.frame, seed)[0]
        others = {name: fits[name] for name in wanted if name in fits and name != self.name}
        if self.structure is None:
            return others
        with quietly(), suppress(TwopartError):
            usual = models.usual_family
            return {f"Default ({usual})": models.fit_plain(usual, None, seed)} | others
        return others
