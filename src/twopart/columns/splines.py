"""The basis of a penalised smooth: a thin-plate spline (Wood 2003), or waves for a cycle.

Either is made so that its penalty is the sum of its squared coefficients. It then loses its
straight part, and is turned until its columns are uncorrelated over the fitted rows.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from twopart.errors import DataError

DEFAULT_K = {1: 20, 2: 50}  # by the number of variables
_KNOTS = {1: 60, 2: 150}  # or twice k
_LEAST_VALUES = 4
_MOST_CANDIDATES = 5000  # for knots
_CHUNK = 4096  # rows
_LATE_START = 0.1  # of their span, above 0
_CLOSED_CYCLES = (24, 360)  # hours or degrees that have both ends recorded


@dataclass(frozen=True)
class Spline:
    """Its fields are lists, so that JSON can hold them."""

    centre: list[float]
    spread: list[float]
    knots: list[list[float]]  # in standard units
    period: float | None
    waves: int
    weights: list[list[float]]  # from the raw functions to the columns
    sds: list[float]  # of each column's coefficient; their squares add up to 1

    def raw(self, points: np.ndarray) -> np.ndarray:
        """The functions that columns are made of. The unpenalised ones come first."""
        ones, standard = np.ones((len(points), 1)), (points - self.centre) / self.spread
        if self.period:
            angles = 2 * np.pi / self.period * (points - self.centre) * np.arange(1, self.waves + 1)
            return np.hstack([ones, np.cos(angles), np.sin(angles)])
        return np.hstack([ones, standard, _radial(standard, np.array(self.knots))])

    def columns(self, points: np.ndarray) -> np.ndarray:
        weights = np.array(self.weights)
        values = np.empty((len(points), weights.shape[1]), order="F")
        for at in range(0, len(points), _CHUNK):
            values[at : at + _CHUNK] = self.raw(points[at : at + _CHUNK]) @ weights
        return values


def _radial(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    distances = cdist(points, knots)
    squares = distances * distances
    return squares * distances if points.shape[1] == 1 else xlogy(squares, distances)


def _knots(distinct: np.ndarray, count: int) -> np.ndarray:
    """Half go by the points' order, to follow the data. The rest fill the widest gaps."""
    if len(distinct) <= count:
        return distinct
    some = distinct[
        np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_CANDIDATES), dtype=int)
    ]
    chosen = np.linspace(0, len(some) - 1, count // 2, dtype=int).tolist()
    nearest = cdist(some, some[chosen]).min(axis=1)
    while len(chosen) < count:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, cdist(some, some[chosen[-1:]])[:, 0])
    return some[np.sort(chosen)]


def _thin_plate(knots: np.ndarray, count: int) -> np.ndarray:
    """Weights on the radial functions, for the smoothest curves that have a penalty of 1."""
    free = null_space(np.column_stack([np.ones(len(knots)), knots]).T)
    sizes, axes = np.linalg.eigh(free.T @ _radial(knots, knots) @ free)
    kept = np.flatnonzero(sizes > 1e-13 * sizes[-1])[-count:]
    return free @ axes[:, kept] / np.sqrt(sizes[kept])


def _period(name: str, values: np.ndarray) -> float:
    """Months from 1 to 12 repeat every 12, and not every 11."""
    span, whole = float(np.ptp(values)), not (values % 1).any()
    if values[0] > max(1, _LATE_START * span):
        raise DataError(
            f"The values of {name} run from {values[0]:g} to {values[-1]:g}, which may be only "
            "part of a cycle. Give its length, such as period=365."
        )
    return span + float(np.diff(values).min()) if whole and span not in _CLOSED_CYCLES else span


def _refuse_few(name: str, points: np.ndarray, distinct: np.ndarray) -> None:
    count = min(len(np.unique(column)) for column in distinct.T)
    if count < _LEAST_VALUES:
        raise DataError(
            f"A variable in {name} has only {count} different value{'s' * (count > 1)}, and a "
            f"smooth needs {_LEAST_VALUES}. Use it as a plain term, or as a category with C()."
        )
    if points.shape[1] > 1 and (len(distinct) < 6 or abs(np.corrcoef(points.T)[0, 1]) > 1 - 1e-9):
        raise DataError(f"The two variables of {name} move together. Smooth one of them alone.")


def learn_spline(
    name: str, points: np.ndarray, k: int | None, cyclic: bool, period: float | None
) -> dict[str, Any]:
    """The fields of a `Spline` for these rows. `k` counts the straight part too, as mgcv's does."""
    width = points.shape[1]
    distinct = np.unique(points, axis=0) if width > 1 else np.unique(points)[:, None]
    _refuse_few(name, points, distinct)
    size = np.abs(points).max(axis=0)  # whose squares might overflow
    centre, spread = points.mean(axis=0), (points / size).std(axis=0) * size
    spline = Spline(centre.tolist(), spread.tolist(), [], None, 0, [], [])
    k = k or DEFAULT_K[width]
    if cyclic:
        waves = min(k - 1, len(distinct) - 1) // 2
        spline = replace(spline, period=period or _period(name, distinct[:, 0]), waves=waves)
        penalised = np.diag(np.tile(np.arange(1.0, waves + 1) ** -2, 2))
    else:
        knots = _knots((distinct - centre) / spread, max(_KNOTS[width], 2 * k))
        spline = replace(spline, knots=knots.tolist())
        penalised = _thin_plate(knots, max(k - width - 1, 2))

    raw = spline.raw(points[np.linspace(0, len(points) - 1, min(len(points), 20_000), dtype=int)])
    straight, bent = raw[:, : -len(penalised)], raw[:, -len(penalised) :] @ penalised
    lines = np.linalg.lstsq(straight, bent)[0]
    _, sizes, axes = np.linalg.svd(np.linalg.qr(bent - straight @ lines, mode="r"))
    sizes = np.maximum(sizes, 1e-8 * sizes[0])
    weights = np.vstack([-lines, penalised]) @ axes[: len(sizes)].T / sizes * np.sqrt(len(raw))
    sds = sizes / np.linalg.norm(sizes)
    return asdict(spline) | {"weights": weights.tolist(), "sds": sds.tolist()}
