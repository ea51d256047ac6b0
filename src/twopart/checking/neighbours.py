"""Whether the residuals of rows that are near each other, in space or in time, go together.

In one posterior draw, the quantile residuals of a true model are independent. So the sum of their
products over pairs of neighbours is close to normal, as Moran's I is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial import KDTree

from twopart.columns.places import places_in
from twopart.results import FitData
from twopart.tables import label
from twopart.terms import Field, Series
from twopart.terms.times import times_in

_TESTED = (1, 2, 3, 4)  # each row is paired with its nearest, its second nearest, and so on
_SHOWN = ((1,), (2,), (3, 4), (6, 8), (12, 16), (24, 32), (48, 64))
_LEAST_PAIRS = 30
_APART = 4.0  # between sets of rows, where each set fits in a square of 1


@dataclass(frozen=True)
class Nearness:
    """One way for rows to be near. Only rows in the same set can be."""

    name: str
    points: np.ndarray  # (row, coordinate)
    sets: np.ndarray
    remedy: str

    def pairs(self, ranks: tuple[int, ...]) -> np.ndarray:
        """(pair, 2), each once."""
        count, size = len(self.points), np.ptp(self.points, axis=0).max() or 1.0
        ties = 1e-9 * np.random.default_rng(0).random(self.points.shape)
        points = np.column_stack([(self.points - self.points[0]) / size + ties, _APART * self.sets])
        wanted = [rank + 1 for rank in ranks]  # the first is the row itself
        others = KDTree(points).query(points, wanted, distance_upper_bound=_APART / 2)[1]
        rows, ranked = np.nonzero(others < count)
        ends = np.sort([rows, others[rows, ranked]], axis=0)
        return np.column_stack(np.divmod(np.unique(ends[0] * count + ends[1]), count))


@dataclass(frozen=True)
class Neighbours:
    ways: list[Nearness]
    scores: np.ndarray  # (row, draw), with a mean of 0 and a variance of 1 in each draw

    @classmethod
    def of(cls, ways: list[Nearness], uniform: np.ndarray) -> "Neighbours":
        if not ways:  # as for most fits, which then pay nothing for it
            return cls(ways, np.empty((0, 0)))
        scores = special.ndtri(np.clip(uniform, 1e-6, 1 - 1e-6))
        return cls(ways, (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-9))

    def _correlation(self, pairs: np.ndarray) -> float:
        return float((self.scores[pairs[:, 0]] * self.scores[pairs[:, 1]]).mean())

    def p_value(self, way: Nearness) -> float:
        """Against neighbours that are more alike than the model says."""
        if len(pairs := way.pairs(_TESTED)) < _LEAST_PAIRS:
            return 1.0
        return float(special.ndtr(-self._correlation(pairs) * np.sqrt(len(pairs))))

    def correlogram(self, way: Nearness) -> pd.DataFrame:
        """For ever further neighbours: their usual distance, their correlation and its error."""
        rows = []
        for pairs in (each for each in map(way.pairs, _SHOWN) if len(each) >= _LEAST_PAIRS):
            distances = np.linalg.norm(way.points[pairs[:, 0]] - way.points[pairs[:, 1]], axis=1)
            rows.append((distances.mean(), self._correlation(pairs), len(pairs) ** -0.5))
        return pd.DataFrame(rows, columns=["distance", "correlation", "error"])


def _in_space(names: str, places: np.ndarray, times: dict[str, np.ndarray], remedy: str) -> Any:
    yield Nearness(names, places, np.zeros(len(places)), remedy or f"Add field({names}).")
    for name, own in times.items():
        fix = remedy or f"Add field({names}, time={name})."
        yield Nearness(
            f"{names} at one {name}", places, np.unique(own, return_inverse=True)[1], fix
        )


def ways_to_be_near(
    fit: FitData, rows: pd.DataFrame, space: list[str], time: str | None
) -> list[Nearness]:
    """Those that the user names, and those of the model's own fields and series."""
    named = {label(time): times_in(label(time), rows[time])} if time else {}
    ways = list(_in_space(", ".join(space), places_in(rows, space), named, "")) if space else []
    for name, times in named.items() if not space else ():
        ways.append(Nearness(name, times[:, None], np.zeros(len(rows)), f"Add ar1({name})."))
    serial = any(isinstance(term, Field | Series) for term in fit.layout.terms)
    for term in fit.design.layout(rows).terms if serial else ():
        if isinstance(term, Field):
            own, names = term.written, ", ".join(each.text for each in term.written.coordinates)
            by_time = {own.time.text: term.times} if own.time else {}
            places, fix = term.places(fit.design.maker(rows)), "Give field() a smaller resolution="
            ways += _in_space(names, places, by_time, f"{fix}, or add a term for places or trips.")
        elif isinstance(term, Series):
            cells, name = term.columns.index, term.name.partition("|")[2]
            fix = "Add a term for what rows at one time share."
            ways.append(Nearness(name, term.times[cells, None], term.groups[cells], fix))
    return list({way.name: way for way in ways}.values())
