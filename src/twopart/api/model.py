"""A model: what users write down, fit and simulate from."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from twopart.api.fit import Fit
from twopart.design import Specification, learn_design
from twopart.errors import DataError, ModelError, checked_seed, warn
from twopart.fitting import Problem
from twopart.results.saving import restore
from twopart.results.truth import true_sample
from twopart.robust import Robust, checked_robust, widened
from twopart.tables import Source, read_table


class Model(Specification):
    """A two-part model: a formula for each part, a family, links and priors.

    `formula` gives the outcome and the level. A gate left out takes the level's terms, and a
    dispersion left out is a constant. `weights` names a column of frequencies, and `trials` the
    totals that counts are out of.

    `exposure` makes the mean proportional to a column (under a count's hurdle, only roughly).
    `cluster`, `survey_weights` and `strata`
    say how the rows were sampled; averages and effects are then for that population.

    Cells such as <0.05 in the outcome are censored. So are traces and other positive values up to
    `trace`, and values from `top` up. With `upper`, a column, the outcome is a lower bound.
    """

    def fit(
        self,
        data: Any,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int = 1000,
        sheet: str | int | None = None,
        encoding: str | None = None,
        blanks: str | None = None,
        sampler: str = "auto",
        robust: Robust = "auto",
    ) -> Fit:
        """Sample the posterior. `data` is a data frame or a file's path.

        `blanks` says whether a blank outcome is "zero" or a row to "drop".
        `sampler="nuts"` rules out the quicker samplers, which are used wherever they suit.

        `robust="auto"` widens the draws where the data show that the model's are too narrow.
        False gives the model's own posterior, and True always adjusts.
        """
        if sampler not in ("auto", "nuts"):
            raise ModelError(f"sampler is 'auto' or 'nuts', and not {sampler!r}.")
        source = Source.of(data, sheet, encoding, blanks)
        problem = Problem.from_data(self, source)
        if (robust := checked_robust(robust)) and self.survey.labels:
            self.survey.units(problem.learned.data)  # a lonely unit is refused before the sampling
        own = problem.sample(checked_seed(seed), chains, draws, sampler == "auto", refining=True)
        fit = Fit.of(widened(own, problem.book.bounds, robust))
        fit.remember_source(source)
        if not fit.diagnostics.ok:
            warn(str(fit.diagnostics))
        return fit

    def fit_prior(self, data: Any, *, seed: int | None = None, draws: int = 1000) -> Fit:
        """Independent draws from the prior, as a fit. The outcome only scales default priors."""
        source = Source.of(data)
        fit = Fit.of(Problem.from_data(self, source).sample_prior(checked_seed(seed), draws))
        fit.remember_source(source)
        return fit

    def _prior_for(self, design: pd.DataFrame) -> Problem:
        """A design's outcomes scale the default priors, if it has some that the family can give."""
        names = self.formulas.outcome_columns
        if all(name in design and design[name].notna().all() for name in names):
            with suppress(DataError):
                return Problem.from_data(self, design)
        return Problem.from_data(self, design, observed=False)

    def simulate_with_truth(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> tuple[pd.DataFrame, Fit]:
        """As `simulate`, along with a fit whose one draw is the truth behind the data."""
        first, second = np.random.SeedSequence(checked_seed(seed)).generate_state(2).tolist()
        whole = design if isinstance(design, pd.DataFrame) else read_table(design)
        rows = whole.reset_index(drop=True)
        model = self.written_out(rows)
        if parameters is None:
            truth = Fit.of(model._prior_for(rows).sample_prior(first, 1))
        else:
            learned = learn_design(model, rows, observed=False)
            sample = true_sample(learned.layout, parameters, first)
            truth = Fit(learned.design, learned.data, sample, {}, first, learned.notes)
        outcomes = model.outcome.simulated(truth.simulate(seed=second)[0, 0])
        return whole.iloc[truth.data.index].assign(**outcomes), truth

    def simulate(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The design with a simulated, uncensored outcome, from given values or from the prior.

        `parameters` maps each parameter's name to its value. A part's name may stand for all of
        its coefficients, in order. Group effects are drawn anew.
        """
        return self.simulate_with_truth(design, parameters, seed)[0]


def model_of(fit: Fit) -> Model:
    """`fit.model`, as the class that it has in every fit that users hold."""
    assert isinstance(fit.model, Model)
    return fit.model


def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote. Nothing in the file is run as code."""
    return Fit.of(restore(path, Model))
