"""A few order statistics of each row of draws, with its mean and sd, at a third of a sort's cost.

A histogram says which bins hold the wanted ranks, and only the draws in those are sorted.
"""

import math

import numpy as np
from numba import types

from twopart.compiled.kernel import DOUBLES, INTEGER, INTEGERS, helper, kernel
from twopart.compiled.lanes import (
    WIDTH,
    Pointer,
    advance,
    any_lane,
    load,
    padded,
    spread,
    store,
    total,
    where,
)

FEWEST_BINNED = 500  # draws
_BINS, _REACH = 1024, 3.5  # which span so many sds on each side of the mean
_MOST_SORTED = 128
_ROUNDER = 1.5 * 2.0**52  # adding it leaves no room for a fraction


@helper
def _moments(x: Pointer, count: int) -> tuple[float, float]:
    whole, summed, squares = count & -WIDTH, spread(0.0), spread(0.0)
    for i in range(0, whole, WIDTH):
        summed += load(x, i)
    mean, rest = total(summed), 0.0
    for i in range(whole, count):
        mean += x[i]
    mean /= count
    for i in range(0, whole, WIDTH):
        squares += (load(x, i) - mean) * (load(x, i) - mean)
    for i in range(whole, count):
        rest += (x[i] - mean) ** 2
    return mean, math.sqrt((total(squares) + rest) / (count - 1))


@helper
def _count_bins(
    x: Pointer, count: int, mean: float, sd: float, bins: Pointer, up_to: Pointer
) -> None:
    """Each draw's bin, and how many draws lie in each bin or below it."""
    for start in range(0, count, WIDTH):
        i = min(start, count - WIDTH)
        place = (load(x, i) - mean) * (_BINS / 2 / _REACH / sd) + _BINS / 2
        place = where(place > 0.0, where(place < _BINS - 1, place, _BINS - 1), 0.0)
        store(bins, i, (place + _ROUNDER) - _ROUNDER)
    for k in range(_BINS):
        up_to[k] = 0
    for i in range(count):
        up_to[int(bins[i])] += 1
    for k in range(1, _BINS):
        up_to[k] += up_to[k - 1]


@helper
def _bin_of(rank: int, up_to: Pointer) -> int:
    low, high = 0, _BINS - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if up_to[middle] <= rank else (low, middle)
    return low


@helper
def _sort_bins(x: Pointer, count: int, bins: Pointer, first: int, last: int, out: Pointer) -> None:
    found = 0
    for start in range(0, count, WIDTH):
        if not any_lane((load(bins, start) >= first) & (load(bins, start) <= last)):
            continue
        for i in range(start, min(start + WIDTH, count)):
            if first <= bins[i] <= last:
                at, found = found, found + 1
                while at and out[at - 1] > x[i]:
                    out[at], at = out[at - 1], at - 1
                out[at] = x[i]


@kernel(types.void(*[DOUBLES] * 3, *[INTEGERS] * 2, *[INTEGER] * 3))
def _binned(
    values: Pointer,
    out: Pointer,
    bins: Pointer,
    up_to: Pointer,
    ranks: Pointer,
    pairs: int,
    rows: int,
    count: int,
) -> None:
    """A row's mean stays NaN where it is not finite, or too many of its draws share a bin."""
    few = advance(bins, count + WIDTH)
    for row in range(rows):
        x, own = advance(values, row * count), advance(out, row * (2 + 2 * pairs))
        mean, sd = _moments(x, count)
        if not 1e-150 < sd < math.inf:
            continue
        _count_bins(x, count, mean, sd, bins, up_to)
        own[0], own[1] = mean, sd
        for k in range(pairs):
            first, last = _bin_of(ranks[k], up_to), _bin_of(ranks[pairs + k], up_to)
            before = up_to[first - 1] if first else 0
            if up_to[last] - before > _MOST_SORTED:
                own[0] = math.nan
                break
            _sort_bins(x, count, bins, first, last, few)
            own[2 + k], own[2 + pairs + k] = few[ranks[k] - before], few[ranks[pairs + k] - before]


@np.errstate(all="ignore")
def _sorted(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=1)
    points, mean = ordered[:, ranks], ordered.mean(axis=1)
    points[np.isnan(ordered[:, -1])] = np.nan
    ordered -= mean[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", ordered, ordered) / max(values.shape[1] - 1, 1))
    return np.column_stack([mean, sd, points])


def moments_and_ranks(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """For each row: its mean, its sd, and its values at the `lower` ranks and then the `upper`.

    Each upper rank is its lower one, or just past it. A row with a NaN gets only NaN.
    """
    values, ranks = np.ascontiguousarray(values, float), np.append(lower, upper).astype(np.int64)
    (rows, count), out = values.shape, np.full((len(values), 2 + len(ranks)), np.nan)
    if count >= FEWEST_BINNED:
        bins, up_to = np.zeros(padded(count) + WIDTH + _MOST_SORTED), np.empty(_BINS, np.int64)
        _binned(values, out, bins, up_to, ranks, len(lower), rows, count)
    if (left := np.isnan(out[:, 0])).any():
        out[left] = _sorted(values[left], ranks)
    return out
