"""The stages of a fit: data to a design, to priors, to log densities, to draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from twopart import limits
from twopart.compiled.threads import serial_algebra
from twopart.design import Learned, Specification, learn_design
from twopart.design.checks import sparse_level_notes
from twopart.errors import DataError, LimitError, ModelError, checked_count
from twopart.families import Observations
from twopart.families.blind import blind_spots
from twopart.posterior import Posterior, separate_posteriors
from twopart.progress import progress
from twopart.results import FitData, Fitted, SamplerRecord, diagnose
from twopart.sampling.chains import WARMUP
from twopart.sampling.driver import Run, run_sampler
from twopart.terms import Sample, TermPrior
from twopart.terms.choices import PriorBook

_ENOUGH_TO_VARY = 5  # fewer positive values may all be the same by chance


class _TooCoarse(Exception):
    """A term has changed its state, and its columns have to be made again."""


@dataclass(frozen=True)
class Problem:
    """A model with checked data, and a prior for every parameter."""

    learned: Learned
    book: PriorBook
    priors: list[TermPrior]

    @classmethod
    @serial_algebra()
    def from_data(cls, model: Specification, data: Any, observed: bool = True) -> "Problem":
        source = model.source_for(data)
        return cls._with_priors(learn_design(model.written_out(source), source, observed))

    @classmethod
    def of(cls, fit: FitData) -> "Problem":
        return cls._with_priors(Learned(fit.design, fit.data, fit.layout, fit.observed))

    @classmethod
    @serial_algebra()
    def _with_priors(cls, learned: Learned) -> "Problem":
        model, layout = learned.design.model, learned.layout
        scales = model.family.scales(learned.observed, layout.parts["level"].offset)
        weights = model.outcome.row_weights(learned.data)
        blind = blind_spots(model.family, learned.observed, scales) if learned.observed else {}
        book = PriorBook(model.priors, model.family.links, scales, weights, blind)
        priors = [prior for term in layout.terms for prior in term.priors(book)]
        book.refuse_unused()
        if learned.observed is not None and model.family.dispersion_name not in book.given:
            _refuse_one_value(model, learned.observed)
        return cls(learned, book, priors)

    @property
    def model(self) -> Specification:
        return self.learned.design.model

    @property
    def observed(self) -> Observations:
        assert self.learned.observed is not None
        return self.learned.observed

    def with_weights(self, weights: np.ndarray) -> "Problem":
        """The columns and the priors stay as they were."""
        observed = self.observed.with_weights(weights)
        return replace(self, learned=replace(self.learned, observed=observed))

    def posteriors(self) -> list[Posterior]:
        family, layout = self.model.family, self.learned.layout
        return separate_posteriors(family, layout, self.priors, self.observed)

    def _names(self, chains: int, draws: int) -> tuple[str, ...]:
        """The parameters' names, once it is known that their draws can be held."""
        checked_count("chains", chains, limits.CHAINS)
        checked_count("draws", draws, limits.DRAWS // chains)
        names = tuple(parameter.name for parameter in self.learned.layout.parameters)
        if not names:
            raise ModelError("The model has no parameters to estimate. Give a part an intercept.")
        effects = sum(len(latent.labels) for latent in self.learned.layout.latents)
        if (2 * len(names) + effects) * chains * draws > limits.STORED_VALUES:
            raise LimitError(
                f"{chains * draws:,} draws of {len(names) + effects:,} parameters and group "
                f"effects are past the limit of {limits.STORED_VALUES:,} values. Ask for fewer."
            )
        return names

    def _refine(self, posterior: Posterior, reported: np.ndarray) -> None:
        early = dict(zip(posterior.names, reported.T, strict=False))
        if [term for term in self.learned.layout.terms if term.refine(early)]:
            raise _TooCoarse

    def _runs(
        self,
        seed: int,
        posteriors: list[Posterior],
        run: Callable[..., Run],
        refining: bool,
        shape: tuple[int, int],
    ) -> tuple["Problem", list[Posterior], list[Run]]:
        """Each posterior's run. One whose field proves too coarse starts again, finer."""
        problem, runs = self, list[Run]()
        seeds = np.random.SeedSequence(seed).spawn(len(posteriors))
        while (k := len(runs)) < len(posteriors):
            preview = partial(problem._refine, posteriors[k]) if refining else None
            try:
                runs.append(run(posteriors[k], seeds[k], preview=preview))
            except _TooCoarse:
                layout = self.learned.design.layout(self.learned.data)
                problem = self._with_priors(replace(self.learned, layout=layout))
                problem._names(*shape)  # more nodes may be too many to hold
                posteriors = problem.posteriors()
        return problem, posteriors, runs

    @serial_algebra()
    def sample(
        self, seed: int, chains: int, draws: int, shortcuts: bool = True, refining: bool = False
    ) -> Fitted:
        """`refining` lets terms change the design, so it is only for one that no fit shares yet."""
        names, posteriors = self._names(chains, draws), self.posteriors()
        with progress("Sampling", len(posteriors) * chains * (draws + WARMUP)) as advanced:
            run = partial(
                run_sampler,
                chains=chains,
                draws=draws,
                advanced=advanced,
                shortcuts=shortcuts,
            )
            problem, posteriors, runs = self._runs(seed, posteriors, run, refining, (chains, draws))
        sample, mixing = _joined(names, posteriors, runs)
        record = SamplerRecord(
            methods=tuple(run.method for run in runs),
            divergent=np.sum([run.divergent for run in runs], axis=0),
            saturated=sum(run.saturated for run in runs),
            gradients=sum(run.gradients for run in runs),
            missed_modes=sum(run.missed_modes for run in runs),
        )
        design, data, layout = self.learned.design, self.learned.data, problem.learned.layout
        notes = (*self.learned.notes, *sparse_level_notes(design, data, layout, self.observed))
        notes += tuple(dict.fromkeys(note for term in layout.terms for note in term.notes(sample)))
        diagnostics = diagnose(sample, record, mixing)
        return Fitted(design, data, sample, self.book.texts, seed, notes, record, diagnostics)

    @serial_algebra()
    def sample_prior(self, seed: int, draws: int) -> Fitted:
        names, prior, learned = self._names(1, draws), Posterior(self.priors, None), self.learned
        drawn = prior.draw_prior(np.random.default_rng(seed), draws).T[:, None]
        order = {name: k for k, name in enumerate(prior.names)}
        values, effects = drawn[[order[name] for name in names]], drawn[len(names) :]
        sample = Sample(names, values, prior.split_effects(effects))
        return Fitted(learned.design, learned.data, sample, self.book.texts, seed, learned.notes)


def _joined(
    names: tuple[str, ...], posteriors: list[Posterior], runs: list[Run]
) -> tuple[Sample, dict[str, np.ndarray]]:
    """The separate posteriors' draws as one sample, and the ESS and R-hat of all that it holds."""
    values: dict[str, np.ndarray] = {}
    effects: dict[str, np.ndarray] = {}
    mixing: dict[str, np.ndarray] = {}
    for posterior, run in zip(posteriors, runs, strict=True):
        of_parameters, of_effects = np.split(run.mixing.T, [len(posterior.names)])
        values |= dict(zip(posterior.names, run.values[0], strict=True))
        effects |= posterior.split_effects(run.values[1])
        mixing |= dict(zip(posterior.names, of_parameters, strict=True))
        mixing |= {name: own.T for name, own in posterior.split_effects(of_effects).items()}
    return Sample(names, np.array([values[name] for name in names]), effects), mixing


def _refuse_one_value(model: Specification, observed: Observations) -> None:
    body, y = model.family.body, observed.y
    inside = (y > 0) & (y < body.upper)
    if body.discrete or observed.weights[inside].sum() < _ENOUGH_TO_VARY or np.ptp(y[inside]) > 0:
        return
    name = model.formulas.outcome.text
    if observed.censored.any():
        raise DataError(
            f"Every positive value of {name} is censored to the same interval, so nothing shows "
            'how they vary. Model whether it is positive, with family="binomial" and trials=1.'
        )
    raise DataError(
        f"Every positive value of {name} is {y[inside][0]:g}, so a {body.name} body has no spread "
        'to learn. Divide by that value and use family="hurdle_poisson".'
    )
