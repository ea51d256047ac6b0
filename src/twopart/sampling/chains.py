"""Chains of NUTS that warm up together and then run on threads."""

import ctypes
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from twopart.compiled.kernel import aligned_zeros
from twopart.compiled.lanes import WIDTH, padded
from twopart.compiled.threads import map_threads
from twopart.sampling import nuts
from twopart.sampling.modes import jump_table, nearest_mode, weighty
from twopart.sampling.newton import Mode, retune_safely
from twopart.sampling.normals import standard_normals
from twopart.sampling.target import JOB_SECONDS, Target

# Rounds of warm-up: iterations of each of four chains, whether to retune the coordinates after
# it, and whether to refit the metric.
_ROUNDS = [
    (12, True, False),
    (30, True, True),
    (40, False, True),
    (70, False, True),
    (20, False, False),
]
WARMUP = sum(length for length, *_ in _ROUNDS)
_SEGMENT_VALUES, _WARM_UP_VALUES = 2**18, 2**24
_EARLY_DEPTH = 5
_RETUNING_POINTS = 48
_DURATION = 2.7  # of a timed path. A standard normal coordinate turns back at π
_OVERDISPERSION = 1.5  # of the starting points, against the spread at their mode

Keep = Callable[[int, int, np.ndarray, np.ndarray], None]  # chain, first draw, rows, divergences


def usual_acceptance(target: Target) -> float:
    """In many dimensions, longer steps that are accepted less often go further for their cost."""
    return 0.7 if target.dimension > 1000 else 0.8


class _Chain:
    def __init__(
        self, target: Target, seed: np.random.SeedSequence, jumps: np.ndarray, stop: np.ndarray
    ) -> None:
        self.normal, self._uniform = map(np.random.default_rng, seed.spawn(2))
        self.states = aligned_zeros(nuts.STATES * (nuts.SCALARS + 3 * target.stride))
        self.position = self.states[nuts.SCALARS : nuts.SCALARS + target.stride]
        self.tuning = np.zeros(nuts.TUNINGS)
        self.depth = depth = 10 if target.dimension < 50_000 else 8
        # Only the pages that long paths reach are ever touched.
        self._sums = np.empty((2**depth + 1) * target.stride + 8)
        interface = self._uniform.bit_generator.ctypes
        self.settings = settings = np.zeros(nuts.SETTINGS, dtype=np.int64)
        settings[nuts.DENSITY], settings[nuts.CODE] = target.kernel.address, target.code.ctypes.data
        settings[nuts.STRIDE] = target.stride
        settings[nuts.JUMPS], settings[nuts.JUMP_COUNT] = jumps.ctypes.data, len(jumps)
        settings[nuts.MIRROR] = 0 if target.mirror is None else target.mirror.ctypes.data
        settings[nuts.ROTATES] = target.near_prior
        settings[nuts.CORE] = padded(target.core)
        settings[nuts.UNIFORM] = ctypes.cast(interface.next_double, ctypes.c_void_p).value or 0
        settings[nuts.GENERATOR], settings[nuts.STOP] = interface.state_address, stop.ctypes.data
        settings[nuts.DEPTH], settings[nuts.SUMS] = depth, -(-self._sums.ctypes.data // 64) * 64


class Chains:
    _longest_step = np.inf
    _uniforms = 0  # that an iteration needs for its sweep

    def __init__(
        self, target: Target, modes: list[Mode], seed: np.random.SeedSequence, count: int
    ) -> None:
        self.target, self._modes, self._stop = target, modes, np.zeros(1, dtype=np.int64)
        self._jumps = jump_table(target, modes)
        self._chains = [_Chain(target, each, self._jumps, self._stop) for each in seed.spawn(count)]
        # Paths move the first coordinates, and the metric has the correlations of the very first.
        self._moved, self._dense = target.dimension, target.dense
        self._root, self._scales = np.eye(target.dense), np.ones(target.dimension - target.dense)
        self._root[: target.core, : target.core] = modes[0].root
        self._step = min(0.7, 1.2 * target.dimension**-0.25)
        self._unvisited = weighty(modes) & (len(modes) > 1)
        self.duration = 0.0  # of a timed path, or 0 for NUTS
        self.steps = 16.0  # gradients an iteration, as last seen
        # Every mode gets a chain, so that R-hat notices if the jumps cannot link them.
        for number, chain in enumerate(self._chains):
            chain.position[:] = self._dispersed(modes[number if number < len(modes) else 0], chain)

    def _dispersed(self, mode: Mode, chain: _Chain) -> np.ndarray:
        """A random point around the mode, drawn in if the density there is far too low."""
        target = self.target
        noise = chain.normal.standard_normal(target.dimension)
        noise[: target.core] = np.clip(_OVERDISPERSION * mode.root @ noise[: target.core], -2, 2)
        tries = np.tile(mode.point, (4, 1))
        tries[:, : target.dimension] += np.outer([1, 0.3, 0.05, 0], noise)
        values = target.evaluate(tries)[0]
        return tries[(values > values[-1] - 50 - 3 * target.dimension).argmax()]

    def count(self, what: int) -> int:
        return sum(int(chain.settings[what]) for chain in self._chains)

    def note_visits(self, points: np.ndarray) -> None:
        if self._unvisited.any():
            self._unvisited[nearest_mode(self._modes, points)] = False

    @property
    def missed_modes(self) -> int:
        return int(self._unvisited.sum())

    def _metric(self) -> np.ndarray:
        dense, size = self._dense, padded(self._dense)
        metric = aligned_zeros(2 * size * size + self.target.stride)
        scales, matrices = metric[2 * size * size :], metric[: 2 * size * size].reshape(2, size, -1)
        scales[dense : self._moved] = self._scales
        matrices[1] = np.diag(scales[:size])
        matrices[1, :dense, :dense] = self._root
        matrices[0] = matrices[1].T
        return metric

    def run(
        self, draws: int, thinning: int, keep: Keep, acceptance: float = 0.0, tuned: float = 0.0
    ) -> None:
        """With an acceptance to aim for, the step size is tuned and rows include the gradient."""
        target, metric, before = self.target, self._metric(), self.count(nuts.GRADIENTS)
        width = target.stride * (2 if acceptance else 1)
        most = min(_SEGMENT_VALUES / target.stride, JOB_SECONDS / (self.steps * target.seconds))
        length = max(1, int(most / thinning))
        moving = target.stride if self._moved == target.dimension else padded(self._moved)

        def advance(number: int) -> None:
            chain, work = self._chains[number], target.workspace()
            chain.settings[[nuts.WORK, nuts.METRIC]] = work.ctypes.data, metric.ctypes.data
            chain.settings[[nuts.MOVING, nuts.DENSE]] = moving, padded(self._dense)
            chain.tuning[:] = self._step, acceptance, tuned, self.duration, self._longest_step
            for first in range(0, draws, length):
                size = min(length, draws - first)
                momenta = standard_normals(chain.normal, size * thinning, moving)
                momenta[:, self._moved :] = 0.0
                uniforms = chain.normal.random(
                    self._uniforms and size * thinning * self._uniforms + WIDTH
                )
                out, divergent = np.empty((size, width)), np.zeros(size, dtype=np.int64)
                arguments = momenta, uniforms, size, thinning, width, out, divergent
                nuts.run_chain(chain.settings, chain.states, chain.tuning, *arguments)
                if self._stop[0]:
                    return
                keep(number, first, out, divergent)

        map_threads(advance, range(len(self._chains)), cancel=lambda: self._stop.fill(1))
        self.steps = (self.count(nuts.GRADIENTS) - before) / (draws * thinning * len(self._chains))
        if acceptance:
            self._step = float(np.exp(np.mean([np.log(c.tuning[nuts.STEP]) for c in self._chains])))

    def _tuning_round(
        self, number: int, length: int, acceptance: float, advanced: Callable[[int], None]
    ) -> np.ndarray:
        """Points and their gradients, without each chain's first few."""
        target, count = self.target, len(self._chains)
        # A field has so many coordinates that only some iterations can be held.
        held = _WARM_UP_VALUES if target.near_prior else np.inf
        thinning = 1 + int(count * length * 2 * target.stride / held)
        length = max(length // thinning, 6)
        rows = np.empty((count, length, 2 * target.stride))

        def keep(chain: int, first: int, out: np.ndarray, _: object) -> None:
            rows[chain, first : first + len(out)] = out
            advanced(len(out))

        # A timed path is accepted or not as a whole, so its step is tuned more gently.
        self.run(length, thinning, keep, acceptance, tuned=(6.0 if self.duration else 2.0) * number)
        return rows[:, length // 3 if number < 2 else 2 :].reshape(-1, 2 * target.stride)

    def warm_up(
        self,
        acceptance: float,
        stretch: int,
        advanced: Callable[[int], None],
        halving: bool = False,
    ) -> np.ndarray:
        """Returns some of its later points. With `halving`, all paths from now on are NUTS's."""
        target, count, later = self.target, len(self._chains), []
        for number, (length, retune, refit) in enumerate(_ROUNDS):
            # At first NUTS is a field's safer guide, though its long paths would gain little.
            early, timed = (
                target.near_prior and retune,
                target.near_prior and not (retune or halving),
            )
            for chain in self._chains:
                chain.settings[nuts.DEPTH] = _EARLY_DEPTH if early else chain.depth
            self.duration = _DURATION * stretch**0.5 * timed
            length = stretch * max(length, 4 * length // count)
            settled = self._tuning_round(number, length, acceptance, advanced)
            if refit:
                # Gradients that overflow leave the metric as it was, and the diagnostics to speak.
                with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                    self._refit(settled[:, : target.stride], settled[:, target.stride :])
            if not retune:
                later.append(settled[:: -(-len(settled) // 64), : target.stride].copy())
            # A field's sd and range take longer to find their place, and the tuning follows them.
            if target.adjustable and (retune or (target.near_prior and refit)):
                self._retune(settled[:, : target.stride])
        for chain in self._chains:
            chain.settings[nuts.SATURATED] = 0
        return np.concatenate(later)

    def _retune(self, points: np.ndarray) -> None:
        few = np.ascontiguousarray(points[:: -(-len(points) // _RETUNING_POINTS)])
        retune_safely(self.target, few, np.array([chain.position for chain in self._chains]))

    def _centred(self, points: np.ndarray) -> np.ndarray:
        """Each point less the mean at its own mode: jumps cover the distance between modes."""
        if len(self._modes) == 1:
            return points - points.mean(axis=0)
        nearest = nearest_mode(self._modes, points)
        centred = points.copy()
        for mode in np.unique(nearest):
            centred[nearest == mode] -= points[nearest == mode].mean(axis=0)
        return centred

    def _refit(self, points: np.ndarray, gradients: np.ndarray) -> None:
        """The metric under which draws and gradients have the same covariance.

        For a normal density that is exact from very few draws (Seyboldt et al., nutpie).
        """
        dense, end = self.target.dense, self.target.dimension
        x, g = self._centred(points), gradients - gradients.mean(axis=0)
        ratio = (x[:, dense:end] / self._scales) ** 2, (g[:, dense:end] * self._scales) ** 2
        self._scales = self._scales * ((ratio[0].sum(0) + 5) / (ratio[1].sum(0) + 5)) ** 0.25
        x, g = np.linalg.solve(self._root, x[:, :dense].T), self._root.T @ g[:, :dense].T
        # The present metric counts as some draws, which matters where there are few for its size.
        prior = (2 + dense / 4) * np.eye(dense)
        inverse = np.linalg.cholesky(g @ g.T + prior)
        sizes, axes = np.linalg.eigh(inverse.T @ (x @ x.T + prior) @ inverse)
        self._root = self._root @ np.linalg.solve(inverse.T, axes * np.abs(sizes) ** 0.25)
