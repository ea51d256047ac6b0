"""A model: what users write down, fit and simulate from."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from twopart.design import Formulas, learn_design
from twopart.design.checks import check_offsets, refuse_empty_parts
from twopart.design.formulas import DOT, follows_level, with_dot_as
from twopart.errors import DataError, ModelError, checked_seed, choices, printable, warn
from twopart.families import get_family
from twopart.fitting import Problem
from twopart.priors import Prior
from twopart.results import Fit
from twopart.results.truth import true_draws
from twopart.tables import Source, read_table


class Model:
    """A two-part model: a formula for each part, a family, links and priors.

    `formula` gives the outcome and the level. A gate left out takes the level's terms, and a
    dispersion left out is a constant. `weights` names a column of frequencies.
    """

    def __init__(
        self,
        formula: str,
        *,
        family: str = "hurdle_lognormal",
        zero: str | None = None,
        boundary: str | None = None,
        one: str | None = None,
        dispersion: str | None = None,
        links: Mapping[str, str] | None = None,
        priors: Mapping[str, Prior] | None = None,
        weights: str | None = None,
    ) -> None:
        self.family = get_family(family, links)
        given = {"zero": zero, "boundary": boundary, "one": one, "dispersion": dispersion}
        for part, text in given.items():
            if text is not None and part not in self.family.parts:
                known = choices(part, self.family.parts)
                raise ModelError(f"{self.family.name} has no part {part!r} for a formula. {known}")
        if not isinstance(priors, Mapping | None) or not all(
            isinstance(key, str) and isinstance(prior, Prior)
            for key, prior in (priors or {}).items()
        ):
            raise ModelError('priors maps names to priors: {"level": tp.priors.Normal(0, 5)}.')
        if not isinstance(weights, str | None):
            raise ModelError("weights must be the name of a column of frequencies.")
        others = {part: given[part] for part in self.family.parts if part != "level"}
        self.formulas = Formulas(formula, others, hurdle=self.family.gate == "hurdle")
        self.formula, self.priors, self.weights = formula, dict(priors or {}), weights
        self._arguments: dict[str, Any] = given | {
            "formula": formula,
            "family": self.family.name,
            "links": dict(links or {}),
            "priors": self.priors,
            "weights": weights,
        }

    def replace(self, **changes: Any) -> "Model":
        """The same model with some arguments changed."""
        return Model(**(self._arguments | changes))

    def with_priors(self, priors: Mapping[str, Prior | None]) -> "Model":
        """The same model with these priors laid over its own. None removes a key."""
        merged = {**self.priors, **priors}
        return self.replace(priors={key: prior for key, prior in merged.items() if prior})

    def source_for(self, data: Any) -> Source:
        """Blanks can stand for zeros only in a family that has zeros."""
        source, family = Source.of(data), self.family
        return source if family.gate or family.body.discrete else source.without_question()

    def written_out(self, data: Any) -> "Model":
        """The same model with the table's columns in place of a dot in its formulas."""
        if DOT not in self.formulas.predictors:
            return self
        columns = self.formulas.dot_columns(Source.of(data).column_names(), self.weights)
        # A gate that is only a dot follows the level, and stays as it is.
        own = [key for key in self.family.parts if not follows_level(key, self._arguments.get(key))]
        texts = {key: self._arguments.get(key) for key in ("formula", *own)}
        return self.replace(**{k: with_dot_as(text, columns) for k, text in texts.items() if text})

    def to_json(self) -> dict[str, Any]:
        return self._arguments | {"priors": {k: p.to_json() for k, p in self.priors.items()}}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Model":
        priors = {key: Prior.from_json(prior) for key, prior in stored["priors"].items()}
        arguments: dict[str, Any] = {**stored, "priors": priors}
        return Model(**arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_json, (self.to_json(),)

    def describe_parts(self) -> list[tuple[str, str, str]]:
        """For each part: what it means, its link and its formula."""
        return [
            (f"{part} ({self.family.meaning(part)})", link.name, self.formulas.texts[part])
            for part, link in self.family.links.items()
        ]

    def heading(self) -> str:
        weighted = f", with frequencies {self.weights}" if self.weights else ""
        lines = [f"{self.family.name} model of {self.formulas.outcome.text}{weighted}"]
        lines += [f"  {part}: {link} ~ {text}" for part, link, text in self.describe_parts()]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        given = printable("".join(f"\n  {key}: {prior}" for key, prior in self.priors.items()))
        return (
            f"{self.heading()}\nPriors:{given}\n  {'any other' if given else 'all'}: defaults, in "
            "units set by the data (a fit lists their values): Normal(·, 2.5) on\n"
            "    coefficients, Normal(0, 1.5) on part() terms, HalfNormal(2) on group sds, LKJ(2) "
            "on\n    correlations, LogNormal(·, 1.5) on a constant dispersion"
        )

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
    ) -> Fit:
        """Sample the posterior. `data` is a data frame or a file's path.

        `blanks` says whether a blank outcome is "zero" or a row to "drop".
        `sampler="nuts"` rules out the independence sampler, which is used wherever it suits.
        """
        if sampler not in ("auto", "nuts"):
            raise ModelError(f"sampler is 'auto' or 'nuts', and not {sampler!r}.")
        source = Source.of(data, sheet, encoding, blanks)
        problem = Problem.from_data(self, source)
        fit = problem.sample(checked_seed(seed), chains, draws, sampler == "auto")
        fit.remember_source(source)
        if not fit.diagnostics.ok:
            warn(str(fit.diagnostics))
        return fit

    def fit_prior(self, data: Any, *, seed: int | None = None, draws: int = 1000) -> Fit:
        """Independent draws from the prior, as a fit. The outcome only scales default priors."""
        return Problem.from_data(self, data).sample_prior(checked_seed(seed), draws)

    def _prior_for(self, design: pd.DataFrame) -> Problem:
        """A design's outcomes scale the default priors, if it has some that the family can give."""
        names = self.formulas.outcome_columns
        if all(name in design and design[name].notna().all() for name in names):
            with suppress(DataError):
                return Problem.from_data(self, design)
        return Problem.from_data(self, design, outcome=False)

    def simulate_with_truth(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> tuple[pd.DataFrame, Fit]:
        """As `simulate`, along with a fit whose one draw is the truth behind the data."""
        first, second = np.random.SeedSequence(checked_seed(seed)).generate_state(2).tolist()
        whole = design if isinstance(design, pd.DataFrame) else read_table(design)
        rows = whole.reset_index(drop=True)
        model = self.written_out(rows)
        if parameters is None:
            truth = model._prior_for(rows).sample_prior(first, 1)
        else:
            refuse_empty_parts(model.formulas, self.family.body.name)
            learned = learn_design(model.formulas, rows, weights=self.weights, outcome=False)
            check_offsets(learned, self.family.links)
            sample = true_draws(self.family, learned.matrices, parameters, first)
            truth = Fit(model, learned.design, learned.data, sample, {}, first, learned.notes)
        outcomes = self.formulas.outcome.solved(truth.simulate(seed=second)[0, 0])
        return whole.iloc[truth.data.index].assign(**outcomes), truth

    def simulate(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The design with a simulated outcome, from given values or else from the prior.

        `parameters` maps each parameter's name to its value. A part's name may stand for all of
        its coefficients, in order. Group effects are drawn anew.
        """
        return self.simulate_with_truth(design, parameters, seed)[0]
