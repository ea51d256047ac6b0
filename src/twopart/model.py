"""A model, and the chain of stages that fits it: design, log density, sampler, results."""

import secrets
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from twopart import limits
from twopart.compiled.threads import serial_algebra
from twopart.design import Formulas, Learned, learn_design
from twopart.design.checks import check_offsets, sparse_level_notes
from twopart.design.names import parameter_names
from twopart.errors import LimitError, ModelError, choices, warn
from twopart.families import get_family
from twopart.posterior.draws import Draws, SamplerRecord
from twopart.posterior.posterior import Posterior, separate_posteriors
from twopart.priors import Prior
from twopart.priors.plan import PriorPlan
from twopart.progress import progress
from twopart.results import Fit, diagnose
from twopart.results.truth import true_draws
from twopart.sampling.chains import WARMUP
from twopart.sampling.driver import draw_sample
from twopart.tables import read_table, row_label


def checked_seed(seed: int | None) -> int:
    """The seed, or a new one that can be reported and used again."""
    if seed is None:
        return secrets.randbelow(10**9)
    if not isinstance(seed, Integral) or seed < 0:
        raise ModelError(f"seed must be a whole number, 0 or more, and not {seed!r}.")
    return int(seed)


def checked_count(name: str, value: Any, most: int, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, and not {value!r}.")
    if int(value) > most:
        raise LimitError(f"{name} is {value:,}, and the limit here is {most:,}.")
    return int(value)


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

    def to_json(self) -> dict[str, Any]:
        return self._arguments | {"priors": {k: p.to_json() for k, p in self.priors.items()}}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Model":
        priors = {key: Prior.from_json(prior) for key, prior in stored["priors"].items()}
        return Model(**(stored | {"priors": priors}))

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
        return "\n".join(lines)

    def __repr__(self) -> str:
        given = "".join(f"\n  {key}: {prior}" for key, prior in self.priors.items())
        return (
            f"{self.heading()}\nPriors:{given}\n  {'any other' if given else 'all'}: defaults, in "
            "units set by the data (a fit lists their values): Normal(·, 2.5) on\n"
            "    coefficients, Normal(0, 1.5) on part() terms, HalfNormal(2) on group sds, LKJ(2) "
            "on\n    correlations, LogNormal(·, 1.5) on a constant dispersion"
        )

    def _prepare(
        self, data: Any, sheet: Any, outcome: bool
    ) -> tuple[Learned, Any, np.ndarray, PriorPlan]:
        learned = learn_design(
            self.formulas, data, weights=self.weights, sheet=sheet, outcome=outcome
        )
        y, weights = None, learned.design.weights(learned.data)
        if outcome:
            y = learned.design.outcome(learned.data)
            name = self.formulas.outcome.text
            self.family.check_outcome(y, name, lambda at: row_label(learned.data, at))
        check_offsets(learned, self.family.links)
        return (
            learned,
            y,
            weights,
            PriorPlan(self.priors, self.family, learned.matrices, y, weights),
        )

    def _sizes(self, learned: Learned, chains: int, draws: int) -> tuple[list[str], int, int]:
        chains = checked_count("chains", chains, limits.CHAINS)
        draws = checked_count("draws", draws, limits.DRAWS // chains)
        names = parameter_names(
            learned.matrices, self.family.parts, self.family.body.dispersion_name
        )
        effects = sum(len(g.levels) * sum(map(len, g.sets)) for g in learned.matrices.groupings)
        if (2 * len(names) + effects) * chains * draws > limits.STORED_VALUES:
            raise LimitError(
                f"{chains * draws:,} draws of {len(names) + effects:,} parameters and group effects "
                f"are past the limit of {limits.STORED_VALUES:,} stored values. Ask for fewer draws."
            )
        return names, chains, draws

    @serial_algebra()
    def fit(
        self,
        data: Any,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int = 1000,
        sheet: str | int | None = None,
        sampler: str = "auto",
    ) -> Fit:
        """Sample the posterior. `data` is a data frame or a file's path.

        `sampler="nuts"` rules out the independence sampler, which is otherwise used where it suits.
        """
        if sampler not in ("auto", "nuts"):
            raise ModelError(
                f"There is no sampler {sampler!r}. {choices(sampler, ['auto', 'nuts'])}"
            )
        seed = checked_seed(seed)
        learned, y, weights, plan = self._prepare(data, sheet, outcome=True)
        names, chains, draws = self._sizes(learned, chains, draws)
        posteriors = separate_posteriors(self.family, learned.matrices, plan, y, weights)
        seeds = np.random.SeedSequence(seed).spawn(len(posteriors))
        with progress("Sampling", len(posteriors) * chains * (draws + WARMUP)) as advanced:
            samples = [
                draw_sample(posterior, own, chains, draws, advanced, sampler == "auto")
                for posterior, own in zip(posteriors, seeds, strict=True)
            ]
        values, effects, mixing = {}, {}, {}
        for posterior, each in zip(posteriors, samples, strict=True):
            values |= dict(zip(posterior.names, each.values[0], strict=True))
            effects |= posterior.split_effects(each.values[1])
            mixing |= dict(zip(posterior.names, each.mixing.T, strict=False))
            rest = posterior.split_effects(each.mixing.T[len(posterior.names) :])
            mixing |= {name: own.T for name, own in rest.items()}
        sample = Draws(
            tuple(names), np.reshape([values[n] for n in names], (-1, chains, draws)), effects
        )
        record = SamplerRecord(
            tuple(each.method for each in samples),
            sum((each.divergent for each in samples), np.zeros((chains, draws), dtype=np.int64)),
            sum(each.saturated for each in samples),
            sum(each.gradients for each in samples),
        )
        diagnostics = diagnose(sample, record, mixing)
        if not diagnostics.ok:
            warn(str(diagnostics))
        notes = (*learned.notes, *sparse_level_notes(learned, y))
        return Fit(
            self,
            learned.design,
            learned.data,
            sample,
            plan.texts,
            seed,
            notes,
            record,
            diagnostics,
            data,
            sheet,
        )

    @serial_algebra()
    def fit_prior(
        self, data: Any, *, seed: int | None = None, draws: int = 1000, outcome: bool = True
    ) -> Fit:
        """Independent draws from the prior, as a fit. The outcome only scales default priors."""
        seed = checked_seed(seed)
        learned, _, _, plan = self._prepare(data, None, outcome)
        names, _, draws = self._sizes(learned, 1, draws)
        prior = Posterior(self.family, learned.matrices, plan, list(self.family.parts), None)
        drawn = prior.draw_prior(np.random.default_rng(seed), draws).T[:, None]
        effects = prior.split_effects(drawn[len(names) :])
        sample = Draws(tuple(names), drawn[[prior.names.index(name) for name in names]], effects)
        return Fit(self, learned.design, learned.data, sample, plan.texts, seed, learned.notes)

    def simulate_with_truth(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> tuple[pd.DataFrame, Fit]:
        """As `simulate`, along with a fit whose one draw is the truth behind the data."""
        for_truth, for_outcome = (
            np.random.SeedSequence(checked_seed(seed)).generate_state(2).tolist()
        )
        whole = design if isinstance(design, pd.DataFrame) else read_table(design)
        rows = whole.reset_index(drop=True)
        if parameters is None:
            scaled = all(
                name in rows and rows[name].notna().all() for name in self.formulas.outcome_columns
            )
            truth = self.fit_prior(
                rows, seed=for_truth, draws=1, outcome=scaled and self._scales_from(rows)
            )
        else:
            learned = learn_design(self.formulas, rows, outcome=False)
            sample = true_draws(self.family, learned.matrices, parameters, for_truth)
            truth = Fit(self, learned.design, learned.data, sample, {}, for_truth, learned.notes)
        name = self.formulas.outcome.text
        return whole.iloc[truth.data.index].assign(
            **{name: truth.simulate(seed=for_outcome)[0, 0]}
        ), truth

    def _scales_from(self, rows: pd.DataFrame) -> bool:
        """Whether a design's outcome column holds real outcomes, and is no mere placeholder."""
        return all(rows[name].nunique() > 2 for name in self.formulas.outcome_columns)

    def simulate(
        self, design: Any, parameters: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The design with a simulated outcome, from given values or else from the prior.

        `parameters` maps each parameter's name to its value. A part's name may stand for all of
        its coefficients, in order. Group effects are drawn anew.
        """
        return self.simulate_with_truth(design, parameters, seed)[0]
