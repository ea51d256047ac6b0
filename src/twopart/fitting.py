"""The stages of a fit: data to a design, to log densities, to draws, to a `Fit`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from twopart import limits
from twopart.compiled.threads import serial_algebra
from twopart.design import Learned, learn_design
from twopart.design.checks import check_offsets, refuse_empty_parts, sparse_level_notes
from twopart.design.names import parameter_names
from twopart.errors import DataError, LimitError, ModelError, checked_count
from twopart.posterior.draws import Draws, SamplerRecord
from twopart.posterior.posterior import Posterior, separate_posteriors
from twopart.priors.plan import PriorPlan
from twopart.progress import progress
from twopart.results import Fit, diagnose
from twopart.sampling.chains import WARMUP
from twopart.sampling.driver import draw_sample
from twopart.tables import row_label

if TYPE_CHECKING:
    from twopart.model import Model


@dataclass(frozen=True)
class Problem:
    """A model with checked data, and a prior for every parameter."""

    model: "Model"
    learned: Learned
    y: Any  # None where data are about to be simulated
    weights: np.ndarray
    plan: PriorPlan

    @classmethod
    @serial_algebra()
    def from_data(cls, model: "Model", data: Any, outcome: bool = True) -> "Problem":
        source = model.source_for(data)
        model = model.written_out(source)
        refuse_empty_parts(model.formulas, model.family.body.name)
        learned = learn_design(model.formulas, source, weights=model.weights, outcome=outcome)
        y = learned.design.outcome(learned.data) if outcome else None
        if y is not None:
            name = model.formulas.outcome.text
            model.family.check_outcome(y, name, lambda at: row_label(learned.data, at))
        check_offsets(learned, model.family.links)
        return cls._with_priors(model, learned, y)

    @classmethod
    def of(cls, fit: Fit) -> "Problem":
        return cls._with_priors(fit.model, Learned(fit.design, fit.data, fit.matrices, ()), fit.y)

    @classmethod
    @serial_algebra()
    def _with_priors(cls, model: "Model", learned: Learned, y: Any) -> "Problem":
        weights, body = learned.design.weights(learned.data), model.family.body
        plan = PriorPlan(model.priors, model.family, learned.matrices, y, weights)
        if y is not None and not body.discrete and not (plan.dispersion and plan.dispersion.given):
            inside = (y > 0) & (y < body.upper)
            if weights[inside].sum() >= 5 and np.ptp(y[inside]) == 0:
                raise DataError(
                    f"Every positive value of {model.formulas.outcome.text} is {y[inside][0]:g}, "
                    f"so a {body.name} body has no spread to learn. Divide by that value and use "
                    'family="hurdle_poisson".'
                )
        return cls(model, learned, y, weights, plan)

    def _names(self, chains: int, draws: int) -> list[str]:
        """The parameters' names, once it is known that their draws can be held."""
        checked_count("chains", chains, limits.CHAINS)
        checked_count("draws", draws, limits.DRAWS // chains)
        family, matrices = self.model.family, self.learned.matrices
        names = parameter_names(matrices, family.parts, family.body.dispersion_name)
        if not names:
            raise ModelError("The model has no parameters to estimate. Give a part an intercept.")
        effects = sum(len(g.levels) * sum(map(len, g.sets)) for g in matrices.groupings)
        if (2 * len(names) + effects) * chains * draws > limits.STORED_VALUES:
            raise LimitError(
                f"{chains * draws:,} draws of {len(names) + effects:,} parameters and group "
                f"effects are past the limit of {limits.STORED_VALUES:,} values. Ask for fewer."
            )
        return names

    def _fit(self, sample: Draws, seed: int, notes: Any = (), *checked: Any) -> Fit:
        learned, priors = self.learned, self.plan.texts
        notes = (*learned.notes, *notes)
        return Fit(self.model, learned.design, learned.data, sample, priors, seed, notes, *checked)

    def posteriors(self) -> list[Posterior]:
        family, matrices = self.model.family, self.learned.matrices
        return separate_posteriors(family, matrices, self.plan, self.y, self.weights)

    @serial_algebra()
    def sample(self, seed: int, chains: int, draws: int, independence: bool = True) -> Fit:
        names, posteriors = self._names(chains, draws), self.posteriors()
        seeds = np.random.SeedSequence(seed).spawn(len(posteriors))
        with progress("Sampling", len(posteriors) * chains * (draws + WARMUP)) as advanced:
            samples = [
                draw_sample(posterior, own, chains, draws, advanced, independence)
                for posterior, own in zip(posteriors, seeds, strict=True)
            ]
        values: dict[str, np.ndarray] = {}
        effects: dict[str, np.ndarray] = {}
        mixing: dict[str, np.ndarray] = {}
        for posterior, each in zip(posteriors, samples, strict=True):
            values |= dict(zip(posterior.names, each.values[0], strict=True))
            effects |= posterior.split_effects(each.values[1])
            mixing |= dict(zip(posterior.names, each.mixing.T, strict=False))
            rest = posterior.split_effects(each.mixing.T[len(posterior.names) :])
            mixing |= {name: own.T for name, own in rest.items()}
        sample = Draws(tuple(names), np.array([values[name] for name in names]), effects)
        record = SamplerRecord(
            tuple(each.method for each in samples),
            np.sum([each.divergent for each in samples], axis=0),
            sum(each.saturated for each in samples),
            sum(each.gradients for each in samples),
            sum(each.missed_modes for each in samples),
        )
        notes = sparse_level_notes(self.learned, self.y)
        return self._fit(sample, seed, notes, record, diagnose(sample, record, mixing))

    @serial_algebra()
    def sample_prior(self, seed: int, draws: int) -> Fit:
        names, family = self._names(1, draws), self.model.family
        prior = Posterior(family, self.learned.matrices, self.plan, list(family.parts), None)
        drawn = prior.draw_prior(np.random.default_rng(seed), draws).T[:, None]
        order = {name: k for k, name in enumerate(prior.names)}
        effects = prior.split_effects(drawn[len(names) :])
        return self._fit(Draws(tuple(names), drawn[[order[n] for n in names]], effects), seed)
