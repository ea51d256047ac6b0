"""Choosing the independent units and the directions, and moving the draws along those."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special

from twopart.columns.matrices import Indexed
from twopart.columns.moments import is_anchor
from twopart.compiled.threads import serial_algebra
from twopart.design.survey import SamplingUnits
from twopart.errors import ModelError, warn
from twopart.results import FitData
from twopart.results.batches import map_blocks
from twopart.results.widening import Widening
from twopart.robust.directions import Sandwich, stretches, whitened
from twopart.robust.scales import Bounds, bounded, unbounded
from twopart.robust.scores import Scores
from twopart.terms import Block, Sample
from twopart.terms.names import coefficient_name

Robust = bool | Literal["auto"]

LEAST_UNITS = 50
LEAST_CLUSTERS = 12  # where the user has said that rows are not independent
_UNITS_PER_UNKNOWN = 5
_DRAWS_PER_UNKNOWN = 10
_MOST_DIRECTIONS = 200  # with more unknowns, each part is widened by one factor
_SKETCHED = 64  # draws that stand for a wide part's directions
_ENOUGH_FREEDOM = 30
_SPREADS = "sd", "cor"  # kinds of parameter that no row's likelihood has in it
_ROWS_FOR_SHIFT = 300


def checked_robust(robust: Any) -> Robust:
    if not isinstance(robust, bool | np.bool_) and not (
        isinstance(robust, str) and robust == "auto"
    ):
        raise ModelError(f"robust is 'auto', True or False, and not {robust!r}.")
    return "auto" if isinstance(robust, str) else bool(robust)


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
    groupings = [b for own in fit.layout.predictors.values() for b in own if b.random]
    if not (enough := [each for each in groupings if len(each.columns.names) >= LEAST_UNITS]):
        return None
    coarsest = min(enough, key=lambda block: len(block.columns.names))
    assert isinstance(coarsest.columns, Indexed)
    return SamplingUnits.unstratified(coarsest.columns.index, f"values of {names[coarsest.owner]}")


class _Widener:
    """Unknowns are rows of draws: the parameters on their free scales, and some latent effects."""

    def __init__(self, fit: FitData, bounds: Mapping[str, Bounds], always: bool) -> None:
        self.fit, self.always, self.units = fit, always, _independent_units(fit)
        self.stated = bool(fit.model.survey)
        self.count = len(self.units) if self.units else fit.frequencies.sum()
        self.bounds = [
            (max(each.bounds[0], own[0]), min(each.bounds[1], own[1]))
            for each in fit.layout.parameters
            for own in [bounds.get(each.name, each.bounds)]
        ]
        self.free = np.array(list(map(unbounded, fit.sample.flat.values(), self.bounds)))
        self.kinds = np.array([each.kind for each in fit.layout.parameters])
        self.is_spread = np.isin(self.kinds, _SPREADS)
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
        own = self.fit.sample.effects
        return {b.owner: b for b in self.scores.blocks if b.owner in own and not b.path}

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
        for each in influences:
            each *= factor
        return Sandwich(influences[0], influences[-1], self.effective_draws)

    def _moves(self, directions: np.ndarray, parts: np.ndarray, by_units: bool) -> np.ndarray:
        """(direction, draw): how far each draw is to be moved along each."""

        def covariance(block: Block, half: slice) -> np.ndarray:
            return _covariance(self.scores.coefficients[block][:, half], directions[:, half])

        sandwich = self._sandwich(covariance, by_units, len(directions))
        if self.stated and by_units:
            return stretches(sandwich.matrix) @ directions
        each_part = [np.flatnonzero(parts == part) for part in dict.fromkeys(parts)]
        wider = [own for own in each_part if self.always or sandwich.is_wider(own)]
        return stretches(sandwich.steadied(wider)) @ directions if wider else 0 * directions

    def _along_directions(self, most: float) -> tuple[np.ndarray, np.ndarray]:
        """The directions, and the moves along them."""
        sample, spreads = self.fit.sample, self.free[self.is_spread]
        unknowns, parts = [self.free[~self.is_spread]], list(self.kinds[~self.is_spread])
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

    def _by_one_factor(self, part: str) -> np.ndarray:
        """The changes in a part's parameters, from its average ratio over a few draws."""
        own, size = self.kinds == part, self.fit.sample.size
        picks = np.linspace(0, size - 1, _SKETCHED).astype(int)

        def deviations(block: Block, _: slice) -> np.ndarray:
            draws = self.scores.coefficients[block]
            return (draws[:, picks] - draws.mean(axis=1, keepdims=True)) * (block.part == part)

        others = [
            b for n, b in self.latent_blocks.items() if n not in self.integrated and b.part == part
        ]
        count = own.sum() + sum(len(block.columns.names) for block in others)
        found = self._sandwich(deviations, True, len(self.kinds))
        squares = np.einsum("uj,uj->u", found.first, found.second).clip(0) / count / _SKETCHED
        sizes = np.sqrt(squares)[:, None]
        average = Sandwich(sizes, sizes, self.effective_draws)
        wider = self.always or self.stated or average.is_wider(np.zeros(1, int))
        return (stretches(average.matrix)[0, 0] * wider * own)[:, None] * (
            self.free - self.free.mean(axis=1, keepdims=True)
        )

    def widening(self) -> Widening:
        sample = self.fit.sample
        most = min(_MOST_DIRECTIONS, sample.size / _DRAWS_PER_UNKNOWN)
        moves, loadings = np.zeros((0, sample.size), np.float32), {}
        if (~self.is_spread).sum() > most:
            changes = sum(
                map(self._by_one_factor, dict.fromkeys(self.kinds[~self.is_spread])), 0 * self.free
            )
        else:
            directions, found = self._along_directions(most)
            used = np.abs(found).max(axis=1) > 1e-9
            directions, moves = directions[used], found[used].astype(np.float32)
            changes = _covariance(self.free, directions) @ found[used]
            for name in sample.effects if used.any() else ():
                loadings[name] = _covariance(sample.flat_effects(name), directions).astype(
                    np.float32
                )
        values = sample.values.reshape(len(changes), -1).copy()
        for k in np.flatnonzero(changes.any(axis=1) & ~self.is_spread):
            values[k] = bounded(self.free[k] + changes[k], self.bounds[k])
        return Widening(values.reshape(sample.values.shape), moves, loadings)


def _covariance(draws: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(unknown, direction). Centring the directions is enough, and spares a copy of the draws."""
    centred = directions - directions.mean(axis=1, keepdims=True)
    return (draws @ centred.T.astype(draws.dtype)) / draws.shape[1]


def _levels(fit: FitData, sample: Sample, rows: slice) -> np.ndarray:
    return fit.with_sample(sample).predictor(fit.data).predictors(rows, ("level",))["level"]


def _keep_the_mean(fit: FitData, widening: Widening, wide: Sample) -> None:
    """Wider draws of many coefficients would raise the average of exp(level). The intercept takes
    that back, so that widening moves no overall mean."""
    anchor = next(filter(is_anchor, fit.layout.parts["level"].terms), None)
    if anchor is None or fit.family.links["level"].name != "log":
        return
    rows = slice(None, None, -(-fit.n_rows // _ROWS_FOR_SHIFT))
    spreads = []
    for sample in (fit.sample, wide):
        few = fit.with_sample(sample).thinned(256).sample
        levels = np.atleast_2d(_levels(fit, few, rows))
        # A level that only the prior holds would have the last word, so none counts for over 1.
        spreads.append(np.minimum((levels - levels.mean(axis=0)).var(axis=1), 1).mean())
    for name in anchor.names:
        widening.values[wide.names.index(coefficient_name("level", name))] -= (
            spreads[1] - spreads[0]
        ) / 2


def _keep_possible(fit: FitData, widening: Widening) -> None:
    """A draw that widening has made impossible stays where it was."""
    wide, wrong = widening.applied_to(fit.sample), np.zeros(fit.sample.size, bool)
    for each in fit.layout.parameters:
        if each.above:
            wrong |= wide.flat[each.name] <= wide.flat[each.above]
    if fit.family.links["level"].name == "identity":
        predictor = fit.with_sample(wide).predictor(fit.data)
        for least in map_blocks(
            lambda rows: np.atleast_2d(predictor.predictors(rows, ("level",))["level"]).min(axis=0),
            fit.n_rows,
            len(wrong),
        ):
            wrong |= least <= 0
    wrong = wrong.reshape(fit.shape)
    widening.values[:, wrong], widening.moves[:, wrong.ravel()] = fit.sample.values[:, wrong], 0


def _note(fit: FitData, widener: _Widener, wide: Sample) -> str | None:
    flat = wide.values.reshape(len(wide.names), -1)
    after = np.array(list(map(unbounded, flat, widener.bounds))).std(axis=1)
    factors, said = after / np.maximum(widener.free.std(axis=1), 1e-300), []
    for kind in dict.fromkeys(widener.kinds[~widener.is_spread]):
        own = np.flatnonzero(widener.kinds == kind)
        least, most = (f"{max(each, 1):.2f}" for each in (factors[own].min(), factors[own].max()))
        what = wide.names[own[0]] if len(own) == 1 else f"the {kind} part's coefficients"
        if float(most) > 1.01:
            said.append(f"{most} for {what}" if least == most else f"{least} to {most} for {what}")
    units = f"{widener.count:,.0f} {widener.units.name if widener.units else 'rows'}"
    if not said:
        return (
            f"The sandwich over {units} widened no coefficient's interval."
            if widener.stated
            else None
        )
    why = (
        "For the sampling design,"
        if widener.stated
        else "The data vary more than the model says, so"
    )
    return (
        f"{why} intervals were widened to the sandwich over {units}, by a factor of "
        f"{'; '.join(said)}. robust=False gives the model's own."
    )


@serial_algebra()
def widened(fit: FitData, bounds: Mapping[str, Bounds], robust: Robust) -> Any:
    """The same fit with wider draws, if it needs them. `bounds` are those of the priors."""
    if robust is False:
        return fit
    widener = _Widener(fit, bounds, always=robust is True)
    if not widener.can_tell:
        if widener.stated and widener.count < LEAST_CLUSTERS:
            remedy = (
                f"Add (1 | {name}) to the formula"
                if (name := fit.model.survey.cluster)
                else "Get more"
            )
            fit.notes += (
                f"{widener.count:.0f} sampling units are too few to show how they vary, so the "
                f"intervals do not allow for the design. {remedy}, or give robust=True.",
            )
            warn(fit.notes[-1])
        return fit
    widening = widener.widening()
    if not (widener.stated or widening.loadings or (widening.values != fit.sample.values).any()):
        return fit
    if fit.family.links["level"].name == "identity" or any(
        each.above for each in fit.layout.parameters
    ):
        _keep_possible(fit, widening)
    result = fit.with_widening(widening)
    if (
        "level" in widener.kinds
        and not np.isfinite(
            [widener.bounds[k] for k in np.flatnonzero(widener.kinds == "level")]
        ).any()
    ):
        _keep_the_mean(fit, widening, result.sample)
    result.notes += tuple(filter(None, [_note(fit, widener, result.sample)]))
    return result
