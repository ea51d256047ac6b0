"""Choosing the independent units and the directions, and moving the draws along those."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from scipy import special

from twopart.columns.matrices import Indexed
from twopart.design.survey import SamplingUnits
from twopart.results import FitData
from twopart.results.widening import Widening
from twopart.robust.directions import Sandwich, are_normal, stretches, whitened
from twopart.robust.scales import Bounds, bounded, unbounded
from twopart.robust.scores import Scores
from twopart.terms import Block
from twopart.terms.names import coefficient_name

LEAST_UNITS = 50
LEAST_CLUSTERS = 12  # where the user has said that rows are not independent
_UNITS_PER_UNKNOWN = 5
_DRAWS_PER_UNKNOWN = 10
_MOST_DIRECTIONS = 200  # with more, a part's wide categories are widened by one factor
_SKETCHED = 64  # draws that stand for a wide part's directions
_ENOUGH_FREEDOM = 30
_SPREADS = "sd", "cor", "range", "ar"  # kinds of parameter that no row's likelihood has in it
_WIDE = 50  # columns of one term


def _lies_within(block: Block, units: SamplingUnits) -> bool:
    """Whether each level of a grouping has all its rows in one unit."""
    assert isinstance(block.columns, Indexed)
    owner = np.empty(len(block.columns.names), int)
    owner[block.columns.index] = units.of_row
    return bool((owner[block.columns.index] == units.of_row).all())


def _level_sizes(block: Block) -> np.ndarray:
    """How much of the block's columns each of its levels has."""
    columns = block.columns
    if isinstance(columns, Indexed):
        sizes = np.bincount(
            np.maximum(columns.index, 0), np.abs(columns.entries), len(columns.names)
        )
    else:
        sizes = np.abs(columns.values).sum(axis=0)
    return sizes.astype(np.float32)


def _independent_units(fit: FitData) -> SamplingUnits | None:
    """The survey's; or else the coarsest grouping with enough levels; or None, for the rows."""
    survey = fit.model.survey
    if survey.cluster or survey.strata:
        return survey.units(fit.data)
    names = {latent.name: latent.dimension for latent in fit.layout.latents}
    groupings = {}
    for block in (b for own in fit.layout.predictors.values() for b in own if b.random):
        assert isinstance(block.columns, Indexed)
        index, name = block.columns.index, names[block.owner]
        if block.groups is None:
            groupings[f"values of {name}"] = index
        else:
            groupings[f"groups of {name}"] = block.groups[index]
    if not (enough := [name for name, own in groupings.items() if own.max() + 1 >= LEAST_UNITS]):
        return None
    coarsest = min(enough, key=lambda name: groupings[name].max())
    return SamplingUnits.unstratified(groupings[coarsest], coarsest)


class Widener:
    """Unknowns are rows of draws: the parameters on their free scales, and some latent effects."""

    def __init__(self, fit: FitData, bounds: Mapping[str, Bounds], always: bool) -> None:
        self.fit, self.always, self.units = fit, always, _independent_units(fit)
        self.stated = bool(fit.model.survey)
        self.count = len(self.units) if self.units else fit.frequencies.sum()
        self.bounds: list[Bounds] = [
            tuple(np.clip(bounds.get(each.name, each.bounds), *each.bounds))
            for each in fit.layout.parameters
        ]
        self.free = np.array(list(map(unbounded, fit.sample.flat.values(), self.bounds)))
        self.kinds = np.array([each.kind for each in fit.layout.parameters])
        self.is_spread = np.isin(self.kinds, _SPREADS)
        self.skewed: set[str] = set()  # the parts that have turned out to be far from normal
        self.left_alone: set[str] = set()
        self.expected_loss = 0.0
        self.effective_draws = max(float(np.nanmedian(fit.diagnostics.ess)), 10.0)

    @property
    def can_tell(self) -> bool:
        if self.fit.sample.size < 100 or self.is_spread.all():
            return False
        if self.always:
            return True
        if self.fit.model.survey.cluster:
            return self.count >= LEAST_CLUSTERS
        enough = max(LEAST_UNITS, _UNITS_PER_UNKNOWN * int((~self.is_spread).sum()))
        return self.count >= (LEAST_CLUSTERS if self.stated else enough)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.fit)

    @cached_property
    def latent_blocks(self) -> dict[str, Block]:
        blocks = (block for own in self.fit.layout.predictors.values() for block in own)
        return {b.owner: b for b in blocks if b.owner in self.fit.sample.effects and not b.path}

    @cached_property
    def integrated(self) -> set[str]:
        """The group effects that belong to one unit each. A unit's score averages over them."""
        units, blocks = self.units, self.latent_blocks.items()
        return {name for name, b in blocks if units and b.random and _lies_within(b, units)}

    def _sandwich(
        self, covariance: Callable[[Block, slice], np.ndarray], by_units: bool, unknowns: int
    ) -> Sandwich:
        units, left_out = (self.units, self.integrated) if by_units else (None, ())
        halves = range(len(self.scores.halves))
        influences = [self.scores.influences(k, covariance, units, left_out) for k in halves]
        rows = self.fit.frequencies.sum()
        # Each unknown takes one row's worth of the residuals, and few clusters need Student's t.
        factor = np.sqrt(rows / max(rows - unknowns, rows / 2))
        if units and self.stated and units.freedom < _ENOUGH_FREEDOM:
            factor *= np.divide(*special.stdtrit([units.freedom, _ENOUGH_FREEDOM], 0.975))
        for each in influences if factor > 1.001 else ():
            each *= factor
        return Sandwich(influences[0], influences[-1], self.effective_draws)

    def _moves(self, directions: np.ndarray, parts: np.ndarray, by_units: bool) -> np.ndarray:
        """(direction, draw): how far each draw is to be moved along each."""

        def covariance(block: Block, half: slice) -> np.ndarray:
            return _covariance(self.scores.coefficients[block][:, half], directions[:, half])

        names = [part for part in dict.fromkeys(parts) if part not in self.left_alone]
        each_part = [np.flatnonzero(parts == part) for part in names]

        def stretched(sandwich: Sandwich) -> np.ndarray:
            if self.stated and by_units:
                kept = np.isin(parts, names)
                return stretches(sandwich.matrix * np.outer(kept, kept))
            wider = [own for own in each_part if self.always or sandwich.is_wider(own)]
            return stretches(sandwich.steadied(wider)) if wider else 0 * sandwich.matrix

        sandwich = self._sandwich(covariance, by_units, len(directions))
        if (found := stretched(sandwich)).any():
            skewed = set(parts[~are_normal(directions)])
            self.skewed |= skewed
            if skewed and not self.integrated:
                found = stretched(sandwich.against(self.scores.curvature(covariance)))
        return found @ directions

    def _along_directions(self, chosen: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray]:
        """The directions that the chosen parameters and the latent effects make, and the moves."""
        sample, spreads = self.fit.sample, self.free[self.is_spread]
        unknowns, parts = [self.free[chosen]], list(self.kinds[chosen])
        others = [name for name in sample.effects if name not in self.integrated]
        levels = len(parts) + sum(len(sample.effects[name]) for name in others)
        included = others if levels <= min(most, self.count / _UNITS_PER_UNKNOWN) else []
        for name in included:
            unknowns.append(sample.flat_effects(name))
            parts += [self.latent_blocks[name].part] * len(unknowns[-1])
        directions = whitened(np.vstack(unknowns), spreads)
        moves = self._moves(directions, np.array(parts), by_units=True)
        if rest := [block for name, block in self.latent_blocks.items() if name not in included]:
            # Many effects stay as they are, but for their average, which all the rows inform.
            averages = [_level_sizes(b) @ sample.flat_effects(b.owner) for b in rest]
            more = whitened(np.array(averages, float), np.vstack([spreads, directions]))
            own = self._moves(more, np.array([block.part for block in rest]), by_units=False)
            directions, moves = np.vstack([directions, more]), np.vstack([moves, own])
        return directions, moves

    def _stretch_of(self, part: str) -> float:
        """What a part's average ratio, found from a few draws, would add to each deviation."""
        picks = np.linspace(0, self.fit.sample.size - 1, _SKETCHED).astype(int)

        def deviations(block: Block, _: slice) -> np.ndarray:
            draws = self.scores.coefficients[block]
            return (draws[:, picks] - draws.mean(axis=1, keepdims=True)) * (block.part == part)

        latents = [b for name, b in self.latent_blocks.items() if name not in self.integrated]
        count = sum(len(block.columns.names) for block in latents if block.part == part)
        count += int((self.kinds == part).sum())
        found = self._sandwich(deviations, True, len(self.kinds))
        squares = np.einsum("uj,uj->u", found.first, found.second).clip(0) / count / _SKETCHED
        sizes = np.sqrt(squares)[:, None]
        average = Sandwich(sizes, sizes, self.effective_draws)
        wider = self.always or self.stated or average.is_wider(np.zeros(1, int))
        return stretches(average.matrix)[0, 0] if wider else 0.0

    def _with_own_directions(self, most: float) -> np.ndarray:
        """Which parameters get one: all, or else those outside wide categories, or else none."""
        chosen = ~self.is_spread
        if chosen.sum() > most:
            terms = (
                (part, term) for part, own in self.fit.layout.parts.items() for term in own.terms
            )
            wide = [
                coefficient_name(part, name)
                for part, term in terms
                if len(term.names) > _WIDE
                for name in term.names
            ]
            chosen &= ~np.isin(self.fit.parameters, wide)
        return chosen & (chosen.sum() <= most)

    def widening(self) -> Widening:
        sample = self.fit.sample
        most = min(_MOST_DIRECTIONS, sample.size / _DRAWS_PER_UNKNOWN)
        chosen = self._with_own_directions(most)
        directions = moves = np.zeros((0, sample.size))
        if chosen.any():
            directions, moves = self._along_directions(chosen, most)
        following = _covariance(self.free, directions)  # how every parameter follows each
        changes = following @ moves
        # What a normal posterior's log density would lose, on average.
        self.expected_loss = float(
            ((directions + moves) ** 2 - directions**2).sum() / sample.size / 2
        )
        for part in dict.fromkeys(self.kinds[~chosen & ~self.is_spread]):
            own = ~chosen & (self.kinds == part)
            rest = self.free[own] - following[own] @ directions
            stretch = 0.0 if part in self.left_alone else self._stretch_of(part)
            changes[own] += stretch * (rest - rest.mean(axis=1, keepdims=True))
            self.expected_loss += own.sum() * ((1 + stretch) ** 2 - 1) / 2
        values = sample.values.reshape(len(changes), -1).copy()
        for k in np.flatnonzero(changes.any(axis=1) & ~self.is_spread):
            values[k] = bounded(self.free[k] + changes[k], self.bounds[k])
        used = np.abs(moves).max(axis=1) > 1e-9
        effects = sample.effects if used.any() else {}
        loadings = {
            name: _covariance(sample.flat_effects(name), directions[used]) for name in effects
        }
        return Widening(
            values.reshape(sample.values.shape), moves[used].astype(np.float32), loadings
        )


def _covariance(draws: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(unknown, direction). Centring the directions is enough, and spares a copy of the draws."""
    centred = directions - directions.mean(axis=1, keepdims=True)
    return (draws @ centred.T.astype(draws.dtype)) / draws.shape[1]
