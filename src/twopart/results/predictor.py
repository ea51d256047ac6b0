"""The law of some rows' outcomes in every draw, a block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from twopart.compiled.threads import map_threads, serial_algebra
from twopart.design.matrices import Dense, Indexed, Matrices
from twopart.design.names import coefficient_name, effect_name, has_constant_dispersion
from twopart.design.patterns import distinct_rows
from twopart.errors import ModelError, choices
from twopart.families import Distribution, Family
from twopart.posterior.draws import Draws
from twopart.results.quadrature import normal_rule
from twopart.results.quantities import Quantity

Rows = np.ndarray | slice
Result = TypeVar("Result")

GROUPS = ("conditional", "population", "typical")
_BLOCK_VALUES = 2**18
_JOB_BLOCKS = 8
_NARROW = 8


def map_blocks(function: Callable[[slice], Result], rows: int, draws: int) -> Iterator[Result]:
    """The function on blocks small enough for the cache, in order, using every core."""
    size = max(1, _BLOCK_VALUES // draws)
    blocks = [slice(at, min(at + size, rows)) for at in range(0, rows, size)]
    per_job = min(_JOB_BLOCKS, -(-len(blocks) // 8))
    jobs = [blocks[at : at + per_job] for at in range(0, len(blocks), per_job or 1)]
    stopped: list[bool] = []

    def run(job: list[slice]) -> list[Result]:
        return [function(block) for block in job if not stopped]

    for at in range(0, len(jobs), 32):
        with serial_algebra():
            done = map_threads(run, jobs[at : at + 32], cancel=lambda: stopped.append(True))
        for results in done:
            yield from results


class Predictor:
    def __init__(
        self, family: Family, sample: Draws, matrices: Matrices, groups: str, seed: int
    ) -> None:
        if groups not in GROUPS:
            raise ModelError(f"groups cannot be {groups!r}. {choices(groups, GROUPS)}")
        self.family, self.sample, self.matrices = family, sample, matrices
        self.groups, self.seed = groups, seed
        self.draws = sample.values.shape[1] * sample.values.shape[2]
        self._terms = {part: self._fixed_terms(part) for part in matrices.parts}
        self._roots = {
            (g, k): sample.covariance_root(grouping.name, effects)
            for g, grouping in enumerate(matrices.groupings)
            for k, effects in enumerate(grouping.sets)
            if groups == "population" or grouping.codes.max() >= len(grouping.levels)
        }

    def _fixed_terms(self, part: str) -> list[tuple[Dense | Indexed, np.ndarray]]:
        if part == "dispersion" and has_constant_dispersion(self.matrices):
            return []

        def values(terms: list[Dense | Indexed]) -> np.ndarray:
            return np.array(
                [self.sample.flat[coefficient_name(part, n)] for t in terms for n in t.names]
            )

        terms = self.matrices.parts[part].terms
        wide = [term for term in terms if isinstance(term, Indexed) and len(term.names) > _NARROW]
        narrow = [term for term in terms if not any(term is each for each in wide)]
        merged = (
            [(Dense((), np.hstack([t.dense() for t in narrow])), values(narrow))] if narrow else []
        )
        return [*merged, *((term, values([term])) for term in wide)]

    def _needed(self, parts: tuple[str, ...] | None) -> list[str]:
        wanted = set(self.matrices.parts if parts is None else parts)
        for part, matrix in reversed(self.matrices.parts.items()):
            wanted |= {coupling.source for coupling in matrix.couplings if part in wanted}
        return [part for part in self.matrices.parts if part in wanted]

    def unknown(self, parts: tuple[str, ...] | None = None) -> np.ndarray:
        """The rows for which the fitted data cannot estimate some of these parts."""
        masks = (self.matrices.parts[part].unknown for part in self._needed(parts))
        known = np.zeros(self.matrices.n_rows, dtype=bool)
        return np.any([known, *(mask for mask in masks if mask is not None)], axis=0)

    def distinct(self, *also: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pattern and the first row with each: rows alike need working out once."""
        terms = [term for own in self._terms.values() for term, _ in own]
        columns = [*also, *(matrix.offset for matrix in self.matrices.parts.values())]
        columns += [matrix.unknown for matrix in self.matrices.parts.values()]
        columns += [c.values for matrix in self.matrices.parts.values() for c in matrix.couplings]
        for grouping in self.matrices.groupings:
            columns += [grouping.codes] * (self.groups == "conditional")
            columns += [effect.values for effects in grouping.sets for effect in effects]
        terms += [Dense((), column[:, None]) for column in columns if column is not None]
        return distinct_rows(terms, self.matrices.n_rows)

    def _group_effects(self, rows: Rows, parts: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        for g, grouping in enumerate(self.matrices.groupings):
            codes = grouping.codes[rows]
            new = codes >= len(grouping.levels)
            for k, effects in enumerate(grouping.sets):
                unseen = {code: self._new_group(g, k, code) for code in set(codes[new].tolist())}
                for e, effect in enumerate(effects):
                    if effect.part in parts:
                        known = self.sample.effects[effect_name(effect, grouping.name)]
                        own = known[np.where(new, 0, codes)].reshape(len(codes), -1)
                        for at in np.flatnonzero(new):
                            own[at] = unseen[codes[at]][e]
                        yield (
                            effect.part,
                            own if effect.values is None else own * effect.values[rows, None],
                        )

    def _new_group(self, g: int, k: int, code: int) -> np.ndarray:
        root = self._roots[g, k]
        noise = np.random.default_rng([self.seed, g, k, code]).standard_normal(root.shape[:2])
        return np.einsum("dij,dj->id", root, noise)

    def _coupled(self, own: dict[str, Any], rows: Rows) -> dict[str, Any]:
        for part in own:
            for coupling in self.matrices.parts[part].couplings:
                term = own[coupling.source]
                if coupling.name:
                    term = term * self.sample.flat[coefficient_name(part, coupling.name)]
                own[part] = own[part] + (
                    term if coupling.values is None else term * coupling.values[rows, None]
                )
        return own

    def predictors(self, rows: Rows, parts: tuple[str, ...] | None = None) -> dict[str, Any]:
        """Each part's linear predictor, as an array that broadcasts to (row, draw)."""
        own: dict[str, Any] = {}
        for part in self._needed(parts):
            pieces = [term.take(rows).times(values) for term, values in self._terms[part]]
            if part == "dispersion" and has_constant_dispersion(self.matrices):
                pieces = [np.log(self.sample.flat[str(self.family.body.dispersion_name)])]
            if (offset := self.matrices.parts[part].offset) is not None:
                pieces.append(offset[rows, None])
            own[part] = sum(pieces[1:], pieces[0]) if pieces else np.zeros(1)
        if self.groups == "conditional":
            for part, effect in self._group_effects(rows, list(own)):
                own[part] = own[part] + effect
        return self._coupled(own, rows)

    def _law(self, predictors: dict[str, Any]) -> Distribution:
        return self.family.law_at(dict.fromkeys(self.family.parts, 1.0) | predictors)

    def law(self, rows: Rows) -> Distribution:
        """Given the group effects. Its shape is (row, draw)."""
        predictors = self.predictors(rows)
        predictors["level"] = np.broadcast_to(predictors["level"], self._shape(rows))
        return self._law(predictors)

    def _shape(self, rows: Rows) -> tuple[int, int]:
        return len(
            range(self.matrices.n_rows)[rows] if isinstance(rows, slice) else rows
        ), self.draws

    def values(
        self, quantity: Quantity, rows: Rows, shifts: dict[str, Any] | None = None
    ) -> np.ndarray:
        """(row, draw), with `shifts` added to some parts' predictors."""
        predictors = self.predictors(rows, quantity.parts)
        predictors |= {part: predictors[part] + shift for part, shift in (shifts or {}).items()}
        if self.groups == "population" and self.matrices.groupings:
            result = self._integrated(quantity, rows, predictors)
        else:
            result = quantity.of(self._law(predictors))
        if self.family.links["level"].name == "identity" and np.isnan(result).any():
            raise ModelError(
                "With the identity link, the level is not positive for some of these rows in some "
                "draws, so they have no law. Predict nearer the data, or use the log link."
            )
        return self._where_known(np.broadcast_to(result, self._shape(rows)), rows, quantity.parts)

    def _where_known(
        self, values: np.ndarray, rows: Rows, parts: tuple[str, ...] | None = None
    ) -> np.ndarray:
        for part in self._needed(parts):
            if (unknown := self.matrices.parts[part].unknown) is not None and unknown[rows].any():
                values = np.where(unknown[rows, None], np.nan, values)
        return values

    def outcomes(self, rows: slice, seed: list[int]) -> np.ndarray:
        """Simulated, (row, draw). The seed also takes the first row, so blocks are independent."""
        return self._where_known(self.law(rows).rvs(random_state=[*seed, rows.start]), rows)

    def _loadings(self, rows: Rows, parts: list[str]) -> Iterator[dict[str, Any]]:
        """How far each independent standard normal behind the group effects moves each part."""
        for (g, k), root in self._roots.items():
            for column in root.T:
                own: dict[str, Any] = dict.fromkeys(parts, 0.0)
                for effect, size in zip(self.matrices.groupings[g].sets[k], column, strict=True):
                    if effect.part in own:
                        own[effect.part] = own[effect.part] + size * (
                            1 if effect.values is None else effect.values[rows, None]
                        )
                yield self._coupled(own, rows)

    def _integrated(self, quantity: Quantity, rows: Rows, predictors: dict[str, Any]) -> Any:
        """The quantity averaged over the normal law of the group effects."""
        loadings = list(self._loadings(rows, list(predictors)))
        parts = [part for part in predictors if quantity.parts is None or part in quantity.parts]
        covariance = {
            (a, b): sum(own[a] * own[b] for own in loadings) for a in parts for b in parts
        }
        factor = 1.0
        if quantity.follows_level(self.family):
            # The quantity has a factor exp(level), which tilts the normal law exactly.
            parts.remove("level")
            factor = np.exp(0.5 * covariance["level", "level"])
            predictors = predictors | {p: predictors[p] + covariance[p, "level"] for p in parts}
        axes: list[dict[str, Any]] = []
        for part in parts:
            own = covariance[part, part] - sum(axis[part] ** 2 for axis in axes)
            if np.max(own) > 1e-9 * np.max(covariance[part, part]):
                size = np.sqrt(np.maximum(own, 1e-300))
                shared = {p: sum(axis[p] * axis[part] for axis in axes) for p in parts}
                axes.append({p: (covariance[p, part] - shared[p]) / size for p in parts})
        total = 0.0
        for z, weight in normal_rule(axes, quantity.kinked):
            moved = {
                p: predictors[p] + sum(a * axis[p] for a, axis in zip(z, axes, strict=True))
                for p in parts
            }
            total += weight * quantity.of(self._law(predictors | moved))
        return factor * total
