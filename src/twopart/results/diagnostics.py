"""Whether a sample can be trusted, and what to do if not."""

import math
from dataclasses import dataclass, field

import numpy as np

from twopart.errors import printable
from twopart.sampling.mixing import (
    ESS_LIMIT,
    FEWEST_DRAWS,
    bulk_ess_and_rhat,
    rhat_limits,
)
from twopart.terms import Sample


@dataclass(frozen=True)
class SamplerRecord:
    """What the samplers did. Parts that share no parameter are sampled separately."""

    methods: tuple[str, ...]  # each posterior's: "nuts", "hamiltonian", "gibbs" or "independence"
    divergent: np.ndarray  # (chain, draw): divergences met on the way to each draw
    saturated: int = 0  # transitions that stopped at the greatest tree depth
    gradients: int = 0  # evaluations of the log density, warm-up included
    missed_modes: int = 0  # that were found and seem to hold mass, but that no chain stayed in


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """`ess` (bulk) and `rhat` follow `names`; group effects have theirs by effect name."""

    divergences: int
    names: tuple[str, ...]
    ess: np.ndarray
    rhat: np.ndarray
    effect_ess: dict[str, np.ndarray] = field(default_factory=dict)
    effect_rhat: dict[str, np.ndarray] = field(default_factory=dict)
    messages: tuple[str, ...] = ()  # one for each problem, with its remedy

    @property
    def min_ess(self) -> float:
        return float(np.concatenate([self.ess, *self.effect_ess.values()]).min(initial=np.inf))

    @property
    def max_rhat(self) -> float:
        return float(np.concatenate([self.rhat, *self.effect_rhat.values()]).max(initial=0.0))

    @property
    def ok(self) -> bool:
        return not self.messages

    def __repr__(self) -> str:
        verdict = "Sampling is sound" if self.ok else "This fit cannot be trusted"
        figures = (
            f"{verdict}: {self.divergences} divergences, smallest bulk ESS {self.min_ess:,.0f}, "
            f"largest R-hat {self.max_rhat:.3f}."
        )
        return printable("\n".join([figures, *self.messages]))


def _problems(
    names: list[str], ess: np.ndarray, rhat: np.ndarray, limits: np.ndarray, draws: int
) -> list[str]:
    if draws < FEWEST_DRAWS:
        return [f"{draws} draws a chain are too few to check. Fit again with draws=1000."]
    if np.isnan(ess).any():
        return [
            f"The draws of {names[np.isnan(ess).argmax()]} never move or are not finite. "
            "Simplify the model, or give that parameter a tighter prior."
        ]
    problems = []
    if (rhat >= limits).any():
        worst = (rhat - limits).argmax()
        problems.append(
            f"The chains disagree on {names[worst]}: R-hat is {rhat[worst]:.3f} and should be "
            f"under {limits[worst]:.4g}. Fit again with draws={max(4 * draws, 1000)}; if that "
            "does not help, simplify the model or tighten its priors."
        )
    if (ess <= ESS_LIMIT).any():
        worst = ess.argmin()
        enough = 1000 * math.ceil(1.5 * draws * ESS_LIMIT / ess[worst] / 1000)
        problems.append(
            f"The effective sample size of {names[worst]} is {ess[worst]:.0f} and should be over "
            f"{ESS_LIMIT}, so intervals are imprecise. Fit again with draws={enough}."
        )
    return problems


def diagnose(
    sample: Sample, record: SamplerRecord, mixing: dict[str, np.ndarray] | None = None
) -> Diagnostics:
    """`mixing` has each parameter's and each effect's (ESS, R-hat), if they are known already."""
    if mixing is None:
        mixing = dict(
            zip(sample.names, np.transpose(bulk_ess_and_rhat(sample.values)), strict=True)
        )
        mixing |= {k: np.array(bulk_ess_and_rhat(each)) for k, each in sample.effects.items()}
    ess, rhat = np.reshape([mixing[name] for name in sample.names], (-1, 2)).T
    effect_ess, effect_rhat = ({name: mixing[name][k] for name in sample.effects} for k in (0, 1))

    # Each group effect is judged by its worst level.
    limits = rhat_limits(len(ess), sum(map(len, effect_ess.values())))
    messages = _problems(
        [*sample.names, *(f"an effect in {name}" for name in sample.effects)],
        np.append(ess, [each.min() for each in effect_ess.values()]),
        np.append(rhat, [each.max() for each in effect_rhat.values()]),
        limits[: len(ess) + len(effect_ess)],
        sample.values.shape[2],
    )
    divergences = int(record.divergent.sum())
    if divergences:
        messages.insert(
            0,
            f"{divergences} of the sampler's paths diverged, so part of the posterior may be "
            "missing. Tighten the priors, above all on group sds, or drop terms that the data "
            "say little about.",
        )
    if record.missed_modes:
        messages.append(
            "The posterior has another mode, which the chains did not reach. That usually means "
            "that a prior contradicts the data: check the priors' units, or leave them to default. "
            "If you gave none, the data allow two explanations: try a simpler model."
        )
    if messages and record.saturated:
        messages.append(
            f"{record.saturated} paths were cut off at their greatest length. Look for "
            "predictors that nearly repeat one another."
        )
    return Diagnostics(
        divergences, sample.names, ess, rhat, effect_ess, effect_rhat, tuple(messages)
    )
