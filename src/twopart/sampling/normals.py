"""Normal draws in bulk. For thousands of coordinates, NumPy's cost as much as two gradients."""

import math

import numpy as np
from numba import types

from twopart.compiled.elementary import log
from twopart.compiled.kernel import DOUBLES, INTEGER, inline, kernel
from twopart.compiled.lanes import WIDTH, Lanes, Pointer, load, spread, sqrt, store

_FEW = 512  # coordinates, for which NumPy's own are as quick


@inline
def _on_circle(share: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of a share of a turn: of a quarter of that angle, doubled twice."""
    angle, ratio = (share - 0.5) * (math.pi / 2), spread(1.0)
    for k in range(16, 0, -2):  # Taylor's series for sine ÷ angle
        ratio = 1.0 - ratio * angle * angle * (1.0 / (k * (k + 1)))
    sine = ratio * angle
    cosine, sine = 1.0 - 2.0 * sine * sine, 2.0 * sine * sqrt(1.0 - sine * sine)
    return cosine * cosine - sine * sine, 2.0 * sine * cosine


@kernel(types.void(DOUBLES, INTEGER))
def _from_uniform(values: Pointer, count: int) -> None:
    """Box and Muller's method, in place."""
    for i in range(0, count, 2 * WIDTH):
        radius = sqrt(-2.0 * log(1.0 - load(values, i)))
        cosine, sine = _on_circle(load(values, i + WIDTH))
        store(values, i, radius * cosine)
        store(values, i + WIDTH, radius * sine)


def standard_normals(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    if width < _FEW:
        return rng.standard_normal((rows, width))
    values = rng.random(rows * width + -(rows * width) % (2 * WIDTH))
    _from_uniform(values, len(values))
    return values[: rows * width].reshape(rows, width)
