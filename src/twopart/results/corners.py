"""A hurdle's quantile averaged over rows, at hundreds of shifts of the gate, in one pass.

A row's quantile is its level times g(t), where t is how far its gate lies below the corner from
which the quantile is 0. In each draw, g is fitted by a sum of exponentials exp(−rate · t). With the
rows in order of their gates, each exponential's sum over the rows below a point then follows from
its sum below the point before.
"""

from typing import Any

import numpy as np
from numba import types

from twopart.compiled.elementary import exp_of_negative
from twopart.compiled.kernel import DOUBLES, INTEGER, helper, kernel
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, spread, store, total
from twopart.compiled.linear import clear
from twopart.families import Family
from twopart.results.quantities import Quantity

# They lie closest where g bends most. Faster ones follow its steep rise from the corner.
_RATES = np.r_[0, np.geomspace(0.1, 200, 68, endpoint=False), np.geomspace(200, 1e8, 43)]
# The t at which g is fitted. By the farthest, every exponential but the constant one has died.
_NEAREST, _FARTHEST, _POINTS = 1e-7, 500, 400
_ERROR = 2e-6  # of g's largest value


@helper
def _decay(sums: Pointer, rates: Pointer, count: int, distance: float, added: float) -> None:
    for k in range(0, count, WIDTH):
        store(sums, k, load(sums, k) * exp_of_negative(load(rates, k) * distance) + added)


@kernel(types.void(*[DOUBLES] * 7, *[INTEGER] * 4))
def _sums_below(
    gates: Pointer,
    amounts: Pointer,
    corners: Pointer,
    weights: Pointer,
    rates: Pointer,
    sums: Pointer,
    out: Pointer,
    draws: int,
    rows: int,
    values: int,
    count: int,
) -> None:
    """Each array has a row for each draw, in which gates and corners are in order."""
    for draw in range(draws):
        own, row = advance(gates, draw * rows), 0
        at = min(own[0], corners[draw * values])
        clear(sums, count)
        for place in range(draw * values, (draw + 1) * values):
            while row < rows and own[row] < corners[place]:
                _decay(sums, rates, count, own[row] - at, amounts[draw * rows + row])
                at, row = own[row], row + 1
            _decay(sums, rates, count, corners[place] - at, 0.0)
            at, summed = corners[place], spread(0.0)
            for k in range(0, count, WIDTH):
                summed += load(sums, k) * load(weights, draw * count + k)
            out[place] = total(summed)


def exponential_weights(
    family: Family, quantity: Quantity, shapes: dict[str, Any]
) -> np.ndarray | None:
    """(draw, rate); or None if they cannot follow g closely."""
    distances = np.geomspace(_NEAREST, _FARTHEST, _POINTS)
    gates = family.links["zero"].apply(quantity.share) - distances[:, None]
    heights = quantity.of(family.law_at(shapes | {"level": 0.0, "zero": gates}))
    if not np.isfinite(heights).all():
        return None
    columns = np.exp(-np.outer(distances, _RATES))
    weights = np.linalg.lstsq(columns, heights, rcond=1e-14)[0]
    close = np.abs(columns @ weights - heights) <= _ERROR * heights.max(axis=0)
    return np.ascontiguousarray(weights.T) if close.all() else None


def sums_below(
    gates: np.ndarray, amounts: np.ndarray, corners: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Σ amount · g(corner − gate) over the rows, for each corner. All are (draw, …)."""
    by_gate, by_corner = np.argsort(gates, axis=1), np.argsort(corners, axis=1)
    pairs = (gates, by_gate), (amounts, by_gate), (corners, by_corner)
    ordered = (np.ascontiguousarray(np.take_along_axis(*pair, axis=1)) for pair in pairs)
    out, sums = np.empty(corners.shape), np.empty(len(_RATES))
    _sums_below(*ordered, weights, _RATES, sums, out, *gates.shape, corners.shape[1], len(_RATES))
    return np.take_along_axis(np.maximum(out, 0), np.argsort(by_corner, axis=1), axis=1)
