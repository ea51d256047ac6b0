"""Choosing a sampler, and running it until its draws can be trusted or its budget is spent."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from twopart.sampling import nuts
from twopart.sampling.chains import Chains, usual_acceptance
from twopart.sampling.independence import sample_independently
from twopart.sampling.mixing import (
    ESS_LIMIT,
    RHAT_LIMIT,
    bulk_ess_and_rhat,
    effect_rhat_limit,
    tail_ess,
)
from twopart.sampling.modes import find_modes
from twopart.sampling.newton import refuse_rounding
from twopart.sampling.target import Target

_MOST_THINNING = 16
_EXTRA_SECONDS = 60.0  # of one core, by the target's own estimate
_CAREFUL_ACCEPTANCE = 0.93
_TAIL_SHARE = 0.3  # of the draws: the tail ESS worth running on for, where that is cheap
_TAIL_SECONDS = 1.0


@dataclass
class Sample:
    method: str
    values: tuple[np.ndarray, np.ndarray]  # (output, chain, draw), in double and single precision
    divergent: np.ndarray
    saturated: int = 0
    gradients: int = 0
    missed_modes: int = 0
    mixing: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # each output's ESS, R-hat

    @classmethod
    def empty(cls, method: str, target: Target, chains: int, draws: int) -> "Sample":
        first, second = target.outputs
        values = np.empty((first, chains, draws)), np.empty((second, chains, draws), np.float32)
        return cls(method, values, np.zeros((chains, draws), dtype=np.int64))

    def put(self, chain: int, first: int, reported: np.ndarray) -> None:
        exact, rough = self.values
        exact[:, chain, first : first + len(reported)] = reported[:, : len(exact)].T
        rough[:, chain, first : first + len(reported)] = reported[:, len(exact) :].T

    def mixed(self) -> bool:
        """Whether it is as good as its size allows: a short run is not lengthened for its ESS."""
        exact, rough = self.values
        self.mixing = np.hstack([bulk_ess_and_rhat(each) for each in self.values])
        size = self.divergent.size
        limits = np.repeat([RHAT_LIMIT, effect_rhat_limit(len(rough))], [len(exact), len(rough)])
        limits = 1 + (limits - 1) * max(1.0, 2000 / self.divergent.shape[1] / 2)
        enough = max(size / 10, min(ESS_LIMIT, size / 4))
        return not ((self.mixing[0] <= enough).any() or (self.mixing[1] >= limits).any())

    def tails_mixed(self) -> bool:
        return not (tail_ess(self.values[0]) < _TAIL_SHARE * self.divergent.size).any()


def _extend(
    chains: Chains, sample: Sample, start: int, thinning: int, advanced: Callable[[int], None]
) -> None:
    def keep(chain: int, first: int, points: np.ndarray, divergent: np.ndarray) -> None:
        sample.put(chain, start + first, chains.target.report(points))
        sample.divergent[chain, start + first : start + first + len(points)] = divergent
        chains.note_visits(points)
        advanced(len(points))

    chains.run(sample.divergent.shape[1] - start, thinning, keep)
    sample.saturated, sample.gradients = chains.count(nuts.SATURATED), chains.count(nuts.GRADIENTS)
    sample.missed_modes = chains.missed_modes


def _thin(sample: Sample) -> int:
    """Keep every second draw, at the front. Divergences on the way to the others still count."""
    half = sample.divergent.shape[1] // 2
    for values in sample.values:
        for chain in range(values.shape[1]):
            values[:, chain, :half] = values[:, chain, 1::2].copy()
    lost = sample.divergent.sum(axis=1) - sample.divergent[:, 1::2].sum(axis=1)
    sample.divergent[:, :half] = sample.divergent[:, 1::2].copy()
    sample.divergent[:, 0] += lost
    return half


def draw_sample(
    target: Target,
    seed: np.random.SeedSequence,
    chains: int,
    draws: int,
    advanced: Callable[[int], None],
    allow_independence: bool = True,
) -> Sample:
    rng = np.random.default_rng(seed.spawn(1)[0])
    modes = find_modes(target, rng)
    refuse_rounding(target, modes[0])
    plain = len(modes) == 1 and modes[0].converged and target.core == target.dimension
    if allow_independence and plain:
        points = sample_independently(target, modes[0], rng, chains, draws, advanced)
        if points is not None:
            sample = Sample.empty("independence", target, chains, draws)
            sample.gradients = chains * draws
            for chain in range(chains):
                sample.put(chain, 0, target.report(points[chain]))
            if sample.mixed():
                return sample

    walkers, sample = (
        Chains(target, modes, seed, chains),
        Sample.empty("nuts", target, chains, draws),
    )
    walkers.warm_up(usual_acceptance(target), 1, advanced)
    _extend(walkers, sample, 0, 1, advanced)
    allowed = 3 * sample.gradients + _EXTRA_SECONDS / target.seconds
    thinning, careful = 1, False
    while True:
        cost = walkers.steps * chains * draws * thinning
        # A model with no whitened effects is here for its long tails, which mix slowest.
        polish = target.core == target.dimension and cost * target.seconds < _TAIL_SECONDS
        mixed = sample.mixed() and (not polish or sample.tails_mixed())
        if mixed and not sample.divergent.any():
            break
        if sample.gradients + cost > allowed or thinning >= _MOST_THINNING:
            break
        if not careful and (sample.divergent.any() or thinning >= 4):
            careful = True
            walkers.warm_up(
                _CAREFUL_ACCEPTANCE if sample.divergent.any() else usual_acceptance(target),
                4,
                advanced,
            )
            _extend(walkers, sample, 0, thinning, advanced)
        elif mixed:
            break
        else:
            thinning *= 2
            _extend(walkers, sample, _thin(sample), thinning, advanced)
    return sample
