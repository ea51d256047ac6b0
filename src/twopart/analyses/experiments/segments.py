"""Effects within segments, and differences between them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments.basis import Basis
from twopart.analyses.experiments.corrected import DRAWS, Corrected, Response
from twopart.analyses.experiments.effects import Setup, bounded_means, lift_notes, lifts
from twopart.analyses.experiments.rows import Rows
from twopart.api import Estimate
from twopart.errors import LimitError, listed
from twopart.results.letters import clear_among
from twopart.tables import label

ALL = "all"  # with several columns of segments, the key of a row that is by another
MOST_SEGMENTS = 200
_MOST_PAIRED = 8  # with more segments, each is compared with the largest alone
_TOO_FEW = "A segment is undefined where an arm has fewer than two units in it."


def refuse_many_segments(rows: Rows, names: list[str]) -> None:
    for name in names:
        if rows.traits[name].nunique() > MOST_SEGMENTS:
            raise LimitError(
                f"{name!r} has over {MOST_SEGMENTS} values. Cut it into a few segments."
            )


@dataclass(frozen=True)
class Segment:
    column: str
    level: Any
    units: float
    taking_part: float  # of those, the ones whose outcome is not zero
    means: np.ndarray  # (arm, draw)
    left_out: float  # further units, in strata where the segment lacks an arm


def _means_in(
    rows: Rows,
    basis: Basis,
    inside: np.ndarray,
    rng: np.random.Generator,
    amounts: tuple[float, float],
) -> np.ndarray:
    """Each segment gets slopes of its own: those of big spenders would harm small ones."""
    units = rows.units.take(inside)
    if units.sizes.min() < 2:
        return np.full((units.arms, DRAWS), np.nan)
    per = None if rows.per is None else rows.per[inside]
    response = Response.of(rows.y[inside], per, units.weights)
    draws = Corrected(units, basis.of_rows(basis.base[inside]), [response]).draws(rng, amounts)
    return bounded_means(draws, rows.bounds, per is not None)


def estimate_segments(
    rows: Rows, basis: Basis, names: list[str], rng: np.random.Generator
) -> list[Segment]:
    weights, found = rows.units.weights * (rows.y != 0), []
    amounts = np.average(rows.y, weights=weights), np.average(rows.y**2, weights=weights)
    for name in names:
        codes, levels = (
            rows.traits[name].cat.codes.to_numpy(),
            rows.traits[name].cat.categories.tolist(),
        )
        for code, inside in sorted(pd.Series(codes).groupby(codes).indices.items()):
            used = inside[rows.units.take(inside).comparable()]
            means = _means_in(rows, basis, used, rng, amounts)
            counted = inside if np.isnan(means).any() else used
            units, positive = map(rows.units.count, (counted, counted[rows.y[counted] != 0]))
            left_out = rows.units.count(inside) - units
            found.append(Segment(name, levels[code], units, positive, means, left_out))
    return found


def _shares(means: np.ndarray) -> np.ndarray:
    """Each effect over the two arms' sum. It rises with the lift, and is never infinite."""
    sizes = np.abs(means[..., 1:, :]) + np.abs(means[..., :1, :])
    return np.divide(
        means[..., 1:, :] - means[..., :1, :], sizes, out=np.zeros_like(sizes), where=sizes != 0
    )


@dataclass(frozen=True, repr=False)
class Segments:
    """Estimates have a row for each segment, or each pair of them, and each arm but the control."""

    setup: Setup
    each: list[Segment]

    @cached_property
    def _means(self) -> np.ndarray:
        return np.array([segment.means for segment in self.each])

    @cached_property
    def pairs(self) -> np.ndarray:
        """(pair, 2): a segment, and the one of the same column that it is compared with."""
        pairs: list[tuple[int, int]] = []
        for name in self.setup.roles.by:
            own = [k for k, segment in enumerate(self.each) if segment.column == name]
            if len(own) <= _MOST_PAIRED:
                pairs += [(later, first) for first, later in combinations(own, 2)]
            else:
                largest = max(own, key=lambda k: round(self.each[k].units, 6))
                pairs += [(k, largest) for k in own if k != largest]
        return np.array(pairs, int).reshape(-1, 2)

    def _keys(self, places: Any) -> pd.DataFrame:
        chosen, arms = [self.each[k] for k in places], self.setup.arms[1:]
        columns = {
            name: [each.level if each.column == name else ALL for each in chosen for _ in arms]
            for name in self.setup.roles.by
        }
        return pd.DataFrame(columns | {self.setup.treatment: arms * len(chosen)})

    def _by_segment(self, values: np.ndarray, title: str, notes: list[str]) -> Estimate:
        keys, by = self._keys(range(len(self.each))), self.setup.roles.by
        notes = [_TOO_FEW] if np.isnan(self._means).any() else notes
        if short := [label(each.level) for each in self.each if each.left_out >= 0.5]:
            said = "leave out units whose stratum has no other arm in that segment."
            notes = [*notes, f"The segments {listed(short, 6)} {said}"]
        return self.setup.estimate(values.reshape(-1, DRAWS), title, keys, by, notes)

    def _differences(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (values[self.pairs[:, 0]] - values[self.pairs[:, 1]]).reshape(-1, DRAWS)

    def _by_pair(self, differences: np.ndarray, title: str) -> Estimate:
        made = self.setup.estimate(differences, title, self._keys(self.pairs[:, 0]))
        others = np.array([self.each[k].level for k in self.pairs[:, 1]], object)
        made.keys = made.keys.assign(versus=others.repeat(len(self.setup.arms) - 1))
        return made

    @cached_property
    def _effects(self) -> np.ndarray:
        return self._means[:, 1:] - self._means[:, :1]

    @cached_property
    def effects(self) -> Estimate:
        return self._by_segment(self._effects, f"effect on the {self.setup.measure}", [])

    @cached_property
    def lifts(self) -> Estimate:
        values = lifts(self._means).reshape(-1, DRAWS)
        notes = lift_notes(values, self.setup.questions.interval)
        return self._by_segment(values, f"lift in the {self.setup.measure}", notes)

    @cached_property
    def differences(self) -> Estimate:
        title = f"difference between segments in the effect on the {self.setup.measure}"
        return self._by_pair(self._differences(self._effects), title)

    @cached_property
    def lift_differences(self) -> Estimate:
        own = lifts(self._means)
        differences = self._differences(own)
        # Where both lifts are unbounded, their difference may be either way.
        both = np.isnan(differences) & ~np.isnan(self._differences(np.sign(own)))
        differences = np.where(both, np.resize([np.inf, -np.inf], DRAWS), differences)
        return self._by_pair(
            differences, f"difference between segments in the lift in the {self.setup.measure}"
        )

    def _clear(self, values: np.ndarray) -> np.ndarray:
        looks = int((~np.isnan(values[:, 0])).sum()) * self.setup.outcomes
        return clear_among(values, looks, self.setup.questions.interval)

    @cached_property
    def clear(self) -> np.ndarray:
        """Whether each effect excludes 0, after the allowance for looking at them all."""
        return self._clear(self.effects.values)

    @cached_property
    def effects_differ(self) -> np.ndarray:
        return self._clear(self.differences.values)

    @cached_property
    def lifts_differ(self) -> np.ndarray:
        defined = ~np.isnan(self.lift_differences.values[:, 0])
        return self._clear(self._differences(_shares(self._means))) & defined
