"""A compiled climb up a density by BFGS, cheap enough to repeat from many starting points."""

import math

import numpy as np
from numba import types

from twopart.compiled.densities import WALL, call_density
from twopart.compiled.kernel import DOUBLE, DOUBLES, INTEGER, INTEGERS, helper, kernel
from twopart.compiled.lanes import Pointer, advance
from twopart.sampling.target import Target

_FIRST_REACH = 2.0  # the longest first step in any coordinate; it doubles while it holds steps back
_SMALLEST_GAIN = 1e-3  # in the log density, as the quadratic model foresees it
_MOST_RETREATS = 16


@helper
def _times(matrix: Pointer, x: Pointer, size: int, out: Pointer) -> float:
    """out = matrix · x. Returns x · out."""
    form = 0.0
    for i in range(size):
        summed = 0.0
        for j in range(size):
            summed += matrix[i * size + j] * x[j]
        out[i] = summed
        form += x[i] * summed
    return form


@helper
def _learn(covariance: Pointer, step: Pointer, turn: Pointer, size: int, spare: Pointer) -> None:
    """The BFGS update, from a step and the fall in the gradient over it."""
    bend = 0.0
    for i in range(size):
        bend += step[i] * turn[i]
    if not bend > 0.0:  # the density curves upward here, so steps can be far longer
        for i in range(size * size):
            covariance[i] *= 4.0
        return
    along = (1.0 + _times(covariance, turn, size, spare) / bend) / bend
    for i in range(size):
        for j in range(size):
            mixed = (step[i] * spare[j] + spare[i] * step[j]) / bend
            covariance[i * size + j] += along * step[i] * step[j] - mixed


@kernel(DOUBLE(INTEGER, INTEGERS, DOUBLES, *[INTEGER] * 3, *[DOUBLES] * 4, types.float64))
def _climb(
    density: int,
    code: Pointer,
    work: Pointer,
    stride: int,
    size: int,
    steps: int,
    rows: Pointer,
    covariance: Pointer,
    home: Pointer,
    home_precision: Pointer,
    near: float,
) -> float:
    point, gradient, trial = rows, advance(rows, stride), advance(rows, 2 * stride)
    new_gradient, step = advance(rows, 3 * stride), advance(rows, 4 * stride)
    spare, value, one = advance(rows, 5 * stride), advance(rows, 6 * stride), np.int64(1)
    call_density(density, (code, work, point, one, value, gradient, one))
    height, reach = value[0], _FIRST_REACH
    if not WALL / 2 < height < math.inf:
        return -math.inf
    for _ in range(steps):
        for i in range(size):
            step[i] = point[i] - home[i]
        if _times(home_precision, step, size, spare) < near:
            break
        if not _times(covariance, gradient, size, step) > _SMALLEST_GAIN:
            break
        longest = 0.0
        for i in range(size):
            longest = max(longest, abs(step[i]))
        length, retreats = min(1.0, reach / longest), 0
        while True:
            for i in range(size):
                trial[i] = point[i] + length * step[i]
            call_density(density, (code, work, trial, one, value, new_gradient, one))
            if height < value[0] < math.inf:
                break
            length, retreats = 0.3 * length, retreats + 1
            if retreats > _MOST_RETREATS:
                return height
        reach = max(_FIRST_REACH, 2.0 * length * longest)
        for i in range(size):
            step[i], point[i] = length * step[i], trial[i]
            trial[i], gradient[i] = gradient[i] - new_gradient[i], new_gradient[i]
        height = value[0]
        _learn(covariance, step, trial, size, spare)
    return height


def climb(
    target: Target,
    start: np.ndarray,
    covariance: np.ndarray,
    *,
    prior: bool = False,
    home: tuple[np.ndarray, np.ndarray, float] | None = None,
) -> tuple[np.ndarray, float]:
    """Where the climb ends, and the log density there; with `prior`, the prior's.

    `covariance` is a first guess at the inverse curvature of the first coordinates. The others
    stay put, as does one with no variance.
    `home` is a centre, a precision and a squared distance: within it the climb stops early.
    """
    size = len(covariance)
    rows = np.zeros((7, target.stride))
    rows[0] = start
    centre, precision, near = home or (start, covariance, -math.inf)
    code = target.prior_code if prior else target.code
    sizes = target.stride, size, 60 + size
    guess = np.array(covariance, order="C")
    arguments = *sizes, rows, guess, centre, np.ascontiguousarray(precision), near
    height = _climb(target.kernel.address, code, target.workspace(), *arguments)
    return rows[0], height
