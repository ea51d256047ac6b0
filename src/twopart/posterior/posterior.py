"""A posterior, or a share of one that has no parameter in common with the rest."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from twopart.design.matrices import Grouping, Matrices
from twopart.design.names import coefficient_name, effect_name
from twopart.families import Factor, Family
from twopart.posterior.blocks import OFFSET, Rows, factor_rows, predictor_blocks
from twopart.posterior.density import log_density
from twopart.posterior.parameters import Parameters
from twopart.posterior.program import Program
from twopart.posterior.tape import Tape, Value
from twopart.posterior.whitening import Whitening
from twopart.priors.plan import PriorPlan
from twopart.sampling.target import Target

_MOST_DENSE = 256


class Posterior(Target):
    """Without `factors` it is the prior, which `draw_prior` samples directly."""

    def __init__(
        self,
        family: Family,
        matrices: Matrices,
        plan: PriorPlan,
        parts: list[str],
        factors: list[Rows] | None,
    ) -> None:
        tape = Tape()
        self._whitening = whitening = Whitening(tape, factors or [])
        self._parameters = parameters = Parameters(whitening, prior_only=factors is None)
        whitening.values[OFFSET] = 1
        if plan.dispersion and "dispersion" in parts:
            dispersion = parameters.scalar(plan.dispersion, least=0.0)
            parameters.places[str(family.body.dispersion_name)] = dispersion.at
            whitening.values["dispersion", 0] = dispersion.log()
        self.effects: dict[str, int] = {}  # each one's number of levels
        pending: list[tuple[int, Callable[[], None]]] = []
        for grouping in matrices.groupings:
            for k, effects in enumerate(grouping.sets):
                if effects[0].part in parts:
                    root = parameters.covariance_root(
                        grouping.name, effects, plan.sets[grouping.name, k]
                    )
                    pending.append((len(grouping.levels), partial(self._define, grouping, k, root)))
        own = {part: plan.parts[part] for part in parts if part in plan.parts}
        for part, part_plan in own.items():
            parameters.couplings(part, part_plan)
        for part, part_plan in own.items():
            terms = parameters.coefficients(part, matrices.parts[part], part_plan)
            pending += [(size * (size > _MOST_DENSE // 4), define) for size, define in terms]
        self.core = self.dense = min(tape.dimension, _MOST_DENSE)
        core_operations = len(tape.operations)
        # Each is whitened given those before it, so the many levels that matter most come last.
        for _, define in sorted(pending, key=lambda pair: pair[0]):
            define()
            self.dense = tape.dimension if tape.dimension <= _MOST_DENSE // 2 else self.dense

        self._program = program = Program(tape)
        for rows in (*whitening.factors, *parameters.prior_rows):
            program.add_factor(rows, whitening.coefficients)
        program.end_density()
        for record in parameters.afterwards:
            record()
        program.seal()
        self.names = list(parameters.places)
        effect_places = [whitening.values[name].places for name in self.effects]
        self._places = np.concatenate([list(parameters.places.values()), *effect_places]).astype(
            np.int64
        )
        self.kernel, self.code, self.workspace = log_density, program.code, program.workspace
        self.dimension, self.stride, self.seconds = tape.dimension, program.stride, program.seconds
        self.adjustable = whitening.active
        self.outputs = len(self.names), len(self._places) - len(self.names)
        self.prior_code = program.head(core_operations)
        self.reversible = tuple(each for each in parameters.reversible.values() if each < self.core)
        self.scales = tuple(parameters.scales)
        self.mirror = self._mirror(matrices)

    def _define(self, grouping: Grouping, position: int, root: list[list[Value]]) -> None:
        names = [effect_name(effect, grouping.name) for effect in grouping.sets[position]]
        self.effects |= dict.fromkeys(names, len(grouping.levels))
        for v in self._whitening.whiten(names, len(grouping.levels), root):
            self._whitening.tape.add(-0.5, v, v)

    def _mirror(self, matrices: Matrices) -> np.ndarray | None:
        """A coupling's coefficient and its source's can both change sign and fit the same.

        Unlike a jump, this needs no mode to aim at, so it also reaches a mere shoulder.
        """
        parameters, signs = self._parameters, np.ones(self.stride)
        for part, matrix in matrices.parts.items():
            for coupling in matrix.couplings:
                if (name := coefficient_name(part, str(coupling.name))) in parameters.reversible:
                    signs[parameters.reversible[name]] = -1
                    signs[parameters.coordinates.get(coupling.source, [])] = -1
        return signs if (signs < 0).any() else None

    def retune(self, points: np.ndarray, caution: float = 0.0) -> None:
        self._whitening.retune(self._program, points, caution)

    def saved_tuning(self) -> Callable[[], None]:
        return self._whitening.saved()

    def report(self, points: np.ndarray) -> np.ndarray:
        return self._program.read(points, self._places)

    def split_effects(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The reported values that follow `names`, by effect."""
        ends = np.cumsum(list(self.effects.values()), dtype=int)
        return dict(zip(self.effects, np.split(values, ends), strict=False))

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        points = rng.standard_normal((count, self.stride))
        for coordinate, sampler in self._parameters.samplers.items():
            points[:, coordinate] = sampler(rng, count)
        return self.report(points)


def _counted(factor: Factor, weights: np.ndarray) -> Factor:
    kept = weights[factor.rows] > 0
    if kept.all():
        return factor
    return replace(factor, rows=factor.rows[kept], statistics=factor.statistics[:, kept])


def _with_positive_level(factors: list[Factor], count: int) -> list[Factor]:
    """Under the identity link, the rows that a gate took must still have a positive level."""
    body = [factor for factor in factors if factor.identity_link]
    if not body:
        return []
    rows = np.setdiff1d(np.arange(count), np.concatenate([factor.rows for factor in body]))
    statistics = np.repeat(body[0].statistics[:, :1], len(rows), axis=1)
    return [replace(body[0], rows=rows, statistics=statistics)] * bool(len(rows))


def separate_posteriors(
    family: Family, matrices: Matrices, plan: PriorPlan, y: np.ndarray, weights: np.ndarray
) -> list[Posterior]:
    blocks = predictor_blocks(matrices)
    factors = [own for f in family.factors(y) if len((own := _counted(f, weights)).rows)]
    whitened: set[Hashable] = {(part, k) for part, own in plan.parts.items() for k in own.separate}
    whitened |= {b.owner for own in blocks.values() for b in own if isinstance(b.owner, str)}
    rows = [factor_rows(factor, blocks, weights, whitened) for factor in factors]
    for factor in _with_positive_level(factors, len(y)):
        limit = factor_rows(factor, blocks, np.ones(len(y)), whitened)
        rows.append(replace(limit, weights=np.zeros_like(limit.weights)))
    ties = [{part for part in factor.parts if part} for factor in factors]
    ties += [{part, c.source} for part, matrix in matrices.parts.items() for c in matrix.couplings]
    ties += [{e.part for e in own} for grouping in matrices.groupings for own in grouping.sets]
    joined = [{part} for part in family.parts]
    for tie in ties:
        merged = set().union(*(each for each in joined if each & tie))
        joined = [each for each in joined if not each & tie] + [merged]
    posteriors = [
        Posterior(
            family,
            matrices,
            plan,
            [part for part in family.parts if part in parts],
            [each for each in rows if each.factor.parts[0] in parts],
        )
        for parts in joined
    ]
    return [posterior for posterior in posteriors if posterior.dimension]
