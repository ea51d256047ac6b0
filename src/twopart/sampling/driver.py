"""Choosing a sampler, and running it until its draws can be trusted or its budget is spent."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from twopart.sampling import nuts
from twopart.sampling.chains import Chains, usual_acceptance
from twopart.sampling.independence import sample_independently
from twopart.sampling.leaps import Leaps
from twopart.sampling.mixing import (
    ESS_LIMIT,
    bulk_ess_and_rhat,
    rhat_limits,
    tail_ess,
)
from twopart.sampling.modes import find_modes
from twopart.sampling.newton import Mode, refuse_rounding
from twopart.sampling.target import Target

_USUAL_DRAWS = 1000
_THINNINGS = 1, 2, 3, 4, 6, 8, 12, 16
_MOST_THINNING = _THINNINGS[-1]
_EXTRA_SECONDS = 60.0  # of one core, by the target's own estimate
_CAREFUL_ACCEPTANCE = 0.93
_FEWEST_FOR_LEAPS = 48  # coordinates, if there are no levels. With fewer, NUTS's paths are short
_MOST_PER_LEAP, _MOST_PER_DRAW = 8, 12  # passes over the rows, past which leaps gain nothing
_STUCK = 0.025  # effective draws over draws
_TAIL_SHARE = 0.3  # of the draws: the tail ESS worth running on for, where that is cheap
_TAIL_SECONDS = 1.0
_LEAST_TAIL_SHARE = 0.15  # for leaps to be trusted


@dataclass
class Run:
    """What a sampler reported for one target, and how it fared."""

    method: str
    values: tuple[np.ndarray, np.ndarray]  # (output, chain, draw), in double and single precision
    divergent: np.ndarray
    saturated: int = 0
    gradients: int = 0
    missed_modes: int = 0
    mixing: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # each output's ESS, R-hat

    @classmethod
    def empty(cls, method: str, target: Target, chains: int, draws: int) -> "Run":
        first, second = target.outputs
        values = np.empty((first, chains, draws)), np.empty((second, chains, draws), np.float32)
        return cls(method, values, np.zeros((chains, draws), dtype=np.int64))

    def put(self, chain: int, first: int, reported: np.ndarray) -> None:
        exact, rough = self.values
        exact[:, chain, first : first + len(reported)] = reported[:, : len(exact)].T
        rough[:, chain, first : first + len(reported)] = reported[:, len(exact) :].T

    def mixed(self) -> bool:
        """Whether it is as good as its size allows: a short run is not lengthened for its ESS."""
        (exact, rough), size = self.values, self.divergent.size
        leniency = max(1.0, _USUAL_DRAWS / self.divergent.shape[1])  # R-hat's noise is as 1 / draws
        limits = 1 + (rhat_limits(len(exact), len(rough)) - 1) * leniency
        enough = max(size / 10, min(ESS_LIMIT, size / 4))
        self.mixing = np.empty((2, 0))
        for values in self.values:  # the many effects are looked at only if the parameters pass
            self.mixing = np.hstack([self.mixing, bulk_ess_and_rhat(values)])
            ess, rhat = self.mixing
            if (ess <= enough).any() or (rhat >= limits[: len(rhat)]).any():
                return False
        return True

    def tails_mixed(self, share: float) -> bool:
        return not (tail_ess(self.values[0]) < share * self.divergent.size).any()


def _extend(
    chains: Chains, run: Run, start: int, thinning: int, advanced: Callable[[int], None]
) -> None:
    def keep(chain: int, first: int, points: np.ndarray, divergent: np.ndarray) -> None:
        run.put(chain, start + first, chains.target.report(points))
        run.divergent[chain, start + first : start + first + len(points)] = divergent
        chains.note_visits(points)
        advanced(len(points))

    chains.run(run.divergent.shape[1] - start, thinning, keep)
    run.saturated, run.gradients = chains.count(nuts.SATURATED), chains.count(nuts.GRADIENTS)
    run.missed_modes = chains.missed_modes


def _lengthen(chains: Chains, run: Run, thinning: int, advanced: Callable[[int], None]) -> int:
    """Thin the draws a little more, and run on to fill the room. Returns the new thinning."""
    further = min(each for each in _THINNINGS if each > thinning)
    draws = run.divergent.shape[1]
    room = draws * thinning // further
    kept = (np.arange(room) + 1) * draws // max(room, 1) - 1
    for values in run.values:
        for chain in range(values.shape[1]):
            values[:, chain, :room] = values[:, chain].take(kept, axis=1)
    # Divergences on the way to the draws that are dropped still count.
    lost = run.divergent.sum(axis=1) - run.divergent[:, kept].sum(axis=1)
    run.divergent[:, :room] = run.divergent[:, kept]
    _extend(chains, run, room, further, advanced)
    run.divergent[:, 0] += lost
    return further


def _independently(
    target: Target,
    mode: Mode,
    rng: np.random.Generator,
    shape: tuple[int, int],
    advanced: Callable[[int], None],
) -> Run | None:
    points = sample_independently(target, mode, rng, *shape, advanced)
    if points is None:
        return None
    run = Run.empty("independence", target, *shape)
    run.gradients = shape[0] * shape[1]
    for chain, own in enumerate(points):
        run.put(chain, 0, target.report(own))
    return run if run.mixed() else None


def _by_leaps(leaps: Leaps, shape: tuple[int, int], advanced: Callable[[int], None]) -> Run | None:
    """None if the density is too far from normal: they are short, or diverge, or do not mix."""
    target, thinning = leaps.target, 1
    undo = target.saved_tuning()
    run = Run.empty("gibbs" if target.levels else "hamiltonian", target, *shape)
    leaps.settle(advanced)
    if leaps.steps <= _MOST_PER_LEAP:
        _extend(leaps, run, 0, thinning, advanced)
        while not run.divergent.any():
            if run.tails_mixed(_LEAST_TAIL_SHARE) and run.mixed():
                return run
            if thinning * leaps.steps > _MOST_PER_DRAW:
                break
            thinning = _lengthen(leaps, run, thinning, advanced)
    undo()
    return None


def run_sampler(
    target: Target,
    seed: np.random.SeedSequence,
    chains: int,
    draws: int,
    advanced: Callable[[int], None],
    shortcuts: bool = True,
    preview: Callable[[np.ndarray], None] | None = None,
) -> Run:
    """With `shortcuts`, a quicker sampler is tried first where one suits.

    `preview` is shown what NUTS reports late in its warm-up, and may end the run by raising.
    """
    rng, shape = np.random.default_rng(seed.spawn(1)[0]), (chains, draws)
    modes = find_modes(target, rng)
    refuse_rounding(target, modes[0])
    quick = None
    if shortcuts and len(modes) == 1:
        plain = modes[0].converged and target.core == target.dimension
        if plain:
            quick = _independently(target, modes[0], rng, shape, advanced)
        swept = target.levels and not target.near_prior
        if not quick and (swept or (plain and target.dimension >= _FEWEST_FOR_LEAPS)):
            quick = _by_leaps(Leaps(target, modes, seed, chains), shape, advanced)
    return quick or _by_paths(Chains(target, modes, seed, chains), shape, advanced, preview)


def _by_paths(
    walkers: Chains,
    shape: tuple[int, int],
    advanced: Callable[[int], None],
    preview: Callable[[np.ndarray], None] | None,
) -> Run:
    target, (chains, draws) = walkers.target, shape
    run = Run.empty("nuts", target, chains, draws)
    early = walkers.warm_up(usual_acceptance(target), 1, advanced)
    if preview:
        preview(target.report(early))
    _extend(walkers, run, 0, 1, advanced)
    # A field's sd and range often mix slowly and soundly, and users expect those fits to be long.
    repeats = _MOST_THINNING + 4 if target.near_prior else 3
    allowed = repeats * run.gradients + _EXTRA_SECONDS / target.seconds
    thinning, careful = 1, False
    while True:
        cost = walkers.steps * chains * draws * thinning
        # A model with no whitened effects is here for its long tails, which mix slowest.
        polish = target.core == target.dimension and cost * target.seconds < _TAIL_SECONDS
        mixed = run.mixed() and (not polish or run.tails_mixed(_TAIL_SHARE))
        if mixed and not run.divergent.any():
            break
        if run.gradients + cost > allowed or thinning >= _MOST_THINNING:
            break
        # A field's warm-up is worth doing again only if it left the chains nearly stuck.
        stuck = run.mixing[0].min() < _STUCK * chains * draws and thinning == 1
        if not careful and (run.divergent.any() or (stuck if target.near_prior else thinning >= 4)):
            careful = True
            diverged = bool(run.divergent.any())
            acceptance = _CAREFUL_ACCEPTANCE if diverged else usual_acceptance(target)
            walkers.warm_up(acceptance, 4, advanced, halving=diverged)
            _extend(walkers, run, 0, thinning, advanced)
        elif mixed:
            break
        else:
            thinning = _lengthen(walkers, run, thinning, advanced)
    run.method = "hamiltonian" if walkers.duration else "nuts"
    if run.mixing.shape[1] < sum(target.outputs):
        run.mixing = np.hstack([run.mixing, bulk_ess_and_rhat(run.values[1])])
    return run
