"""All that can be asked of a fit in numbers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.errors import ModelError, checked_seed, choices
from twopart.families.parts import TRIALS
from twopart.results import summaries
from twopart.results.averages import Averager, as_list
from twopart.results.caveats import caveats, warn_of_unknown
from twopart.results.estimate import EstimateData, check_scale
from twopart.results.fit import FitData
from twopart.results.margins import all_effects, effect_variables
from twopart.results.predictor import Predictor
from twopart.results.quantities import Quantity, resolve
from twopart.results.totals import totals
from twopart.tables import Source
from twopart.terms.names import squeezed


class Fitted(FitData):
    """Predictions, averages and effects are instances of its `estimate_class`."""

    def draws(self, name: str) -> np.ndarray:
        """A parameter's draws, (chain, draw). One level's group effect is like `level|block[3]`."""
        known = dict(zip(self.sample.names, self.sample.values, strict=True))
        known |= {} if name in known else summaries.effect_draws(self)
        loose = {squeezed(key): values for key, values in known.items()}
        if (values := known.get(name, loose.get(squeezed(name)))) is None:
            raise ModelError(f"There is no parameter {name!r}. {choices(name, known, 30)}")
        return values.astype(float)

    def summary(self, *, effects: bool = False, interval: float = 0.95) -> pd.DataFrame:
        """Each parameter's median, mean, sd, interval, ESS and R-hat; group effects on request."""
        return summaries.summary(self, effects, interval)

    def prior_table(self) -> pd.DataFrame:
        """Every prior in use."""
        return summaries.prior_table(self)

    def predict(
        self, new: Any = None, quantity: str | Quantity = "mean", groups: str = "conditional"
    ) -> Any:
        """The quantity for each row. `groups` is "conditional", "population" or "typical"."""
        asked, source = resolve(quantity, self.family), None if new is None else Source.of(new)
        return self.predict_rows(
            self.rows(source, groups), asked, groups, source.paths if source else ()
        )

    def predict_rows(
        self, frame: pd.DataFrame, asked: Quantity, groups: str, inputs: Sequence[Path]
    ) -> Any:
        """As `predict`, for what `rows` has read."""
        self._refuse_unweighted_groups(groups)
        key = "line" if frame.index.name == "line" else "row"
        keys = pd.DataFrame({key: frame.index.to_flat_index()})
        predictor, title = self.predictor(frame, groups), asked.label.format(self.outcome)
        if TRIALS in asked.inputs:
            predictor.predictors(
                slice(1), asked.inputs
            )  # missing totals are refused now, not later
        notes = (
            caveats(self, asked, predictor.has_unknown(asked.inputs)) + predictor.layout.doubts()
        )
        return self.estimate(keys, partial(predictor.values, asked), title, (), notes, inputs)

    def _refuse_unweighted_groups(self, groups: str) -> None:
        if (
            groups in ("population", "typical")
            and self.model.survey.weights
            and self.design.formulas.grouping_columns
        ):
            raise ModelError(
                f"groups={groups!r} is of the groups as they were sampled, since survey weights do "
                "not reach their law. For the population, use the default, or leave out the group "
                "effects and give cluster=."
            )

    def _averager(
        self, quantity: str | Quantity, by: Any, data: Any, groups: str, at: Any
    ) -> Averager:
        by, source = as_list(by), None if data is None else Source.of(data)
        self._refuse_unweighted_groups(groups)
        given = list(at) if isinstance(at, Mapping) else []
        frame = self.rows(source, groups, by, weighted=True, given=given)
        asked, inputs = resolve(quantity, self.family), source.paths if source else ()
        sampled = source is None and self.for_population
        averager = Averager(self, asked, frame, by, groups, inputs=inputs, at=at, sampled=sampled)
        if outside := [name for name in by if name not in self.design.formulas.roles]:
            averager.notes.append(
                f"The model does not use {', '.join(map(str, outside))}. These groups differ only "
                "through its own predictors, and may be far from their observed means."
            )
        return averager

    def average(
        self,
        quantity: str | Quantity = "mean",
        by: Any = None,
        data: Any = None,
        *,
        groups: str = "conditional",
        at: Mapping[str, Any] | None = None,
    ) -> Any:
        """The quantity averaged over the rows of each group, draw by draw.

        `at` holds variables at a value in every row, or at each of a list of values in turn.
        """
        return self._averager(quantity, by, data, groups, at).as_they_are()

    def total(self, grid: Any, by: Any = None, area: float | str = 1) -> Any:
        """The sum of area × mean over a grid's rows, draw by draw: an index of abundance.

        `area` is a number or a column. A `by` variable that the grid lacks takes each of its fitted
        values in turn. Groups that the grid lacks are averaged over, and an exposure is 1.
        """
        return totals(self, Source.of(grid), as_list(by), area)

    def marginal(
        self,
        variable: str | list[str],
        quantity: str | Quantity = "mean",
        by: Any = None,
        *,
        values: Any = None,
        data: Any = None,
        groups: str = "conditional",
        at: Mapping[str, Any] | None = None,
    ) -> Any:
        """Every row set to each value of a variable, or of several, in turn, and then averaged."""
        return self._averager(quantity, by, data, groups, at).marginal(variable, values)

    def effect(
        self,
        variable: str,
        quantity: str | Quantity = "mean",
        scale: str = "difference",
        by: Any = None,
        reference: Any = None,
        *,
        values: Any = None,
        data: Any = None,
        groups: str = "conditional",
        at: Mapping[str, Any] | None = None,
    ) -> Any:
        """Marginal averages against the reference value's; for a continuous variable, the slope.

        `scale` is "difference", "ratio" or, for a slope, "elasticity".
        """
        averager = self._averager(quantity, by, data, groups, at)
        return averager.effect(variable, scale, reference, values)

    def effects(
        self,
        quantity: str | Quantity = "mean",
        scale: str = "difference",
        by: Any = None,
        *,
        data: Any = None,
        groups: str = "conditional",
        at: Mapping[str, Any] | None = None,
    ) -> Any:
        """Every variable's `effect`, as one estimate with the keys `variable` and `change`."""
        check_scale(scale, "elasticity")
        averager = self._averager(quantity, by, data, groups, at)
        found = all_effects(partial(averager.effect, scale=scale), effect_variables(self), scale)
        what = {"difference": "effect on", "ratio": "ratio of", "elasticity": "elasticity of"}[
            scale
        ]
        title = f"average {what} the {averager.title}"
        return self.estimate(
            found.keys, found.values, title, averager.by, found.notes, averager.inputs
        )

    def _by_row(self, frame: pd.DataFrame, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        return EstimateData(frame[[]], function, self.shape, "").draws

    def simulate(self, new: Any = None, seed: int | None = None) -> np.ndarray:
        """Posterior predictive outcomes, (chain, draw, row). A new group gets a new effect."""
        frame, entropy, sample = self.rows(new), checked_seed(seed), self.unwidened().sample
        layout = self.layout if new is None else self.design.layout(frame)
        for_groups = int(np.random.default_rng(entropy).integers(2**62))
        predictor = Predictor(self.family, sample, layout, "conditional", for_groups)
        if predictor.has_unknown():
            warn_of_unknown(self)
        return self._by_row(frame, lambda rows: predictor.outcomes(rows, [entropy, 1]))

    def log_likelihood(self, new: Any = None) -> np.ndarray:
        """Each row's log density times its frequency, (chain, draw, row).

        `new` rows need the outcome. A new group gets a new effect.
        """
        frame = (
            self.data
            if new is None
            else self.design.read(Source.of(new), weighted=True, observed=True)
        )
        observed = self.observed if new is None else self.design.observations(frame)
        predictor = self.unwidened().predictor(frame)
        counts = observed.weights if self.model.weights else np.ones(len(observed))
        if predictor.has_unknown():
            warn_of_unknown(self)
            counts = np.where(predictor.layout.unknown(self.family.inputs), np.nan, counts)  # type: ignore[arg-type]

        def weighted(rows: slice) -> np.ndarray:
            return counts[rows, None] * observed.take(rows).log_likelihood(predictor.law(rows))

        return self._by_row(frame, weighted)
