"""One posterior as the samplers see it: coordinates in, a log density and reported values out."""

from collections.abc import Callable
from functools import partial

import numpy as np

from twopart.columns.matrices import Indexed
from twopart.errors import ModelError
from twopart.families import Piece
from twopart.families.chances import GATE_KERNELS
from twopart.posterior.approximations import Approximations
from twopart.posterior.bases import Bases
from twopart.posterior.independent import independent_levels
from twopart.posterior.program import Program
from twopart.posterior.rows import PieceRows
from twopart.posterior.series import whiten_series
from twopart.posterior.values import BlockValues
from twopart.posterior.whitening import whiten
from twopart.sampling.target import Target
from twopart.tape.density import log_density
from twopart.tape.tape import Tape
from twopart.terms import Block, LevelSet, TermPrior
from twopart.terms.recorder import Landmarks, ProbabilityPrior, Recorder, Whitening
from twopart.terms.term import WAVES

# The sampler learns the correlations of the parameters; and of whitened levels too, while all are
# within the first of these numbers; and of smooths and long waves, up to the second.
_MOST_DENSE, _MOST_WITH_BASES = 128, 256
_MOST_REDRAWS = 1000


class Posterior(Target):
    """Without a `likelihood` it is the prior, which `draw_prior` samples directly."""

    def __init__(self, priors: list[TermPrior], likelihood: list[PieceRows] | None) -> None:
        self._tape = tape = Tape()
        self._values = values = BlockValues(tape)
        self._approximations = Approximations(tape, values, likelihood or [])
        self._bases = Bases(tape, values, self._approximations)
        whitening = Whitening(
            levels=partial(whiten, tape, values, self._approximations),
            series=partial(whiten_series, tape, values, self._approximations),
            basis=self._bases.whiten,
            waves=self._bases.waves.whiten,
        )
        self._recorder = Recorder(tape, values.by_name, whitening, prior_only=likelihood is None)
        self._program = Program(tape)

        level_sets = self._record_parameters(priors)
        parameter_operations = len(tape.operations)
        self._record_levels(level_sets)
        self._record_likelihood(likelihood or [])
        swept = independent_levels(
            tape, self._recorder.normal_sets, likelihood or [], self._approximations.averaged
        )
        self._record_report()
        if swept and swept.first - self.core <= _MOST_WITH_BASES:
            self.levels = swept.for_sampler(self._program)
        self._describe_to_sampler(parameter_operations, self._recorder.landmarks)

    def _record_parameters(self, priors: list[TermPrior]) -> list[LevelSet]:
        """The first coordinates: dispersions, sds, couplings and coefficients, with priors."""
        level_sets = []
        for prior in sorted(priors, key=lambda prior: prior.stage):
            level_sets += prior.record(self._recorder)
        self.core = self.dense = self._tape.dimension
        return level_sets

    def _record_levels(self, level_sets: list[LevelSet]) -> None:
        """Each set is whitened given those before it. The largest gain most, so they go last."""
        for level_set in sorted(level_sets, key=lambda each: each.size):
            level_set.record()
            if self._tape.dimension <= _MOST_DENSE:
                self.dense = self._tape.dimension
            elif level_set.size <= WAVES:
                self.dense = max(min(self._tape.dimension, _MOST_WITH_BASES), self.core)

    def _record_likelihood(self, likelihood: list[PieceRows]) -> None:
        for rows in (*likelihood, *map(_as_rows, self._recorder.probability_priors)):
            self._program.add_factor(rows, self._values)
        self._program.end_density()

    def _record_report(self) -> None:
        """Values that users see and the density does not need, such as correlations."""
        recorder = self._recorder
        for record in recorder.report_steps:
            record()
        self._program.seal()
        latents = {name: recorder.values[name] for name in recorder.latents}
        self.names = list(recorder.places)
        self.effects = {name: node.size for name, node in latents.items()}  # numbers of levels
        places = [list(recorder.places.values()), *(node.places for node in latents.values())]
        self._places = np.concatenate(places).astype(np.int64)

    def _describe_to_sampler(self, parameter_operations: int, landmarks: Landmarks) -> None:
        """The fields of `Target`, which says what each means."""
        program = self._program
        self.kernel, self.code, self.workspace = log_density, program.code, program.workspace
        self.prior_code = program.head(parameter_operations)
        self.dimension, self.stride = self._tape.dimension, program.stride
        self.seconds = program.seconds
        self.outputs = len(self.names), sum(self.effects.values())
        self.adjustable = self._approximations.in_use or self._bases.in_use
        self.near_prior = self._bases.in_use and self.dimension > self.dense
        self.scales = tuple(landmarks.scales)
        self.reversible = tuple(landmarks.couplings)
        self.mirror = _mirror(landmarks, self.stride)

    def retune(self, points: np.ndarray, caution: float = 0.0) -> None:
        """The search for a mode calls this, and so does warm-up, but never a run that is kept.

        Points keep their coordinates, which then stand for somewhat different effects.
        """
        self._approximations.retune(self._program, self._recorder.spreads, points, caution)
        if self._bases.in_use:
            self._bases.retune(self, self._program, points, caution)

    def saved_tuning(self) -> Callable[[], None]:
        undoings = self._approximations.saved(), self._bases.saved()

        def undo() -> None:
            for each in undoings:
                each()

        return undo

    def report(self, points: np.ndarray) -> np.ndarray:
        return self._program.read(points, self._places)

    def split_effects(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The reported values that follow `names`, by effect."""
        ends = np.cumsum(list(self.effects.values()), dtype=int)
        return dict(zip(self.effects, np.split(values, ends), strict=False))

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Reported values. A draw whose ordered parameters are out of order is made again."""
        points, left = np.empty((count, self.stride)), np.arange(count)
        pairs = np.array(self._recorder.orderings, dtype=np.int64).ravel()
        for _ in range(_MOST_REDRAWS):
            fresh = rng.standard_normal((len(left), self.stride))
            for coordinate, sampler in self._recorder.samplers.items():
                fresh[:, coordinate] = sampler(rng, len(left))
            points[left], ordered = fresh, self._program.read(fresh, pairs)
            left = left[(ordered[:, ::2] >= ordered[:, 1::2]).any(axis=1)]
            if not len(left):
                return self.report(points)
        raise ModelError("These priors hardly ever put the cuts in order. Move them apart.")


def _as_rows(wanted: ProbabilityPrior) -> PieceRows:
    """p^(a − 1) (1 − p)^(b − 1) is the likelihood of a − 1 events and b − 1 failures."""
    size, prior = wanted.size, wanted.prior
    index = np.tile(np.arange(size, dtype=np.int32), 2)
    happened = np.repeat([[1.0, 0.0]], size, axis=1)
    piece = Piece(GATE_KERNELS[wanted.link].bernoulli, ("prior",), index >= 0, tuple(happened))
    block = Block("prior", Indexed(("",) * size, index), wanted.owner)
    return PieceRows(piece, np.repeat([prior.a - 1.0, prior.b - 1.0], size), happened, ([block],))


def _mirror(landmarks: Landmarks, stride: int) -> np.ndarray | None:
    """A coupling's coefficient and its source's can both change sign and fit the same.

    These are the signs that do so. Unlike a jump between modes, the move needs no mode to aim at,
    so it also reaches a mere shoulder.
    """
    if not landmarks.couplings:
        return None
    signs = np.ones(stride)
    for coordinate, source in landmarks.couplings.items():
        signs[[coordinate, *landmarks.coefficients.get(source, [])]] = -1
    return signs
