"""How far apart a field's nodes lie: at first, and once its range is known."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

_USUAL_NODES, _LEAST_NODES, _MOST_NODES = 650, 100, 6400  # over the rectangle of the data
_USUAL_VALUES, _MOST_VALUES = 6000, 20_000  # nodes × times, unless the user asks for more
_FIRST_PER_PLACE = 2
_MOST_PER_PLACE = 4  # at one time. The data say little of anything finer
_MOST_CELLS = 200  # along a side
AIMED_CELLS = 2.3  # in a range
LEAST_CELLS = 1.6  # with fewer, a quarter of the field's variance is lost between the nodes
_WORTHWHILE = 1.4  # times finer, which is twice the nodes


@dataclass(frozen=True)
class Resolution:
    """Each list has an entry for each axis."""

    spacing: list[float]
    finest: list[float]
    plots: list[float]  # the step of a regular grid that the data lie on, or 0

    @property
    def on_nodes(self) -> list[bool]:
        return [own == step for own, step in zip(self.spacing, self.plots, strict=True)]

    def too_coarse(self, ranges: np.ndarray) -> np.ndarray:
        return (ranges < LEAST_CELLS * np.array(self.spacing)) & ~np.array(self.on_nodes)

    def finer(self, ranges: np.ndarray) -> "Resolution | None":
        wanted = np.clip(ranges / AIMED_CELLS, self.finest, self.spacing)
        helps = self.too_coarse(ranges) & (wanted * _WORTHWHILE < self.spacing)
        return replace(self, spacing=wanted.tolist()) if helps.any() else None


def _plot_step(along: np.ndarray) -> float:
    gaps = np.diff(np.unique(along))
    steps = gaps / gaps.min()
    return float(gaps.min()) if np.allclose(steps, steps.round(), rtol=0, atol=1e-6) else 0.0


def _spacing(extent: np.ndarray, nodes: float, plots: np.ndarray | None) -> list[float]:
    """With `plots`, each axis has units of its own, and no need of nodes between those."""
    if plots is None:
        longest = min(_MOST_CELLS, nodes / 4)
        return [max(math.sqrt(extent.prod() / nodes), extent.max() / longest)] * 2
    most = extent / np.maximum(plots, extent / _MOST_CELLS)
    cells = np.minimum(most, np.maximum(math.sqrt(nodes), nodes / most[::-1]))
    return np.where((cells == most) & (plots >= extent / most), plots, extent / cells).tolist()


def learn_resolution(
    places: np.ndarray, visits: int, times: int, anisotropic: bool, given: float | None
) -> dict[str, Any]:
    """The fields of a `Resolution`, for distinct places that make so many visits over all times."""
    extent = np.ptp(places, axis=0)
    plots = np.array([_plot_step(along) for along in places.T]) if anisotropic else None
    steps = [0.0, 0.0] if plots is None else plots.tolist()
    if given:
        return asdict(Resolution([given] * 2, [given] * 2, steps))
    affordable = np.clip(_MOST_VALUES / times, _LEAST_NODES, _MOST_NODES)
    usual = min(_USUAL_NODES, _USUAL_VALUES / times, _FIRST_PER_PLACE * len(places))
    first = max(usual, _LEAST_NODES)
    most = np.clip(_MOST_PER_PLACE * visits / times, first, affordable)
    return asdict(Resolution(_spacing(extent, first, plots), _spacing(extent, most, plots), steps))
