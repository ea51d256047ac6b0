"""Rank-normalised split R-hat and effective sample size (Vehtari et al., 2021), compiled.

Every fit checks itself, on every group effect too, so this has to cost less than sampling.
"""

import math
from functools import lru_cache

import numpy as np
from numba import types
from scipy.special import ndtri

from twopart.compiled.kernel import DOUBLES, INTEGER, INTEGERS, helper, kernel
from twopart.compiled.lanes import WIDTH, Pointer, advance, load, padded, spread, total
from twopart.compiled.threads import map_threads

FEWEST_DRAWS = 4
_BATCH_VALUES = 32_768
_JOB_BATCHES = 8
RHAT_LIMIT = 1.01
ESS_LIMIT = 400


def rhat_limits(parameters: int, effects: int) -> np.ndarray:
    """For each parameter, and then each group effect.

    The largest of many R-hats passes 1.01 by chance; it grows with the log of their number.
    """
    for_effects = RHAT_LIMIT + 0.003 * math.log10(max(effects, 100) / 100)
    return np.repeat([RHAT_LIMIT, for_effects], [parameters, effects])


@helper
def _score(ordered: Pointer, places: Pointer, count: int, scores: Pointer, z: Pointer) -> None:
    """Put each value's normal score in its place. Ties share the score of their mean rank."""
    start = 0
    while start < count:
        stop = start + 1
        while stop < count and ordered[stop] == ordered[start]:
            stop += 1
        z[places[start]] = score = scores[start + stop - 1]
        while start + 1 < stop:
            start += 1
            z[places[start]] = score
        start = stop


@helper
def _fold(ordered: Pointer, places: Pointer, count: int, distances: Pointer, to: Pointer) -> None:
    """Sort the distances from the median, by merging the two halves."""
    median = 0.5 * (ordered[count // 2 - 1] + ordered[count // 2])
    # One merge from the ends inward and one from the middle outward, which the processor overlaps.
    # Each takes half of the values, so neither can run out of a side.
    low, high, left, right = 0, count - 1, count // 2 - 1, count // 2
    for k in range(count // 2):
        below, above = median - ordered[low], ordered[high] - median
        lower = int(below > above)
        distances[count - 1 - k] = max(below, above)
        to[count - 1 - k] = places[high + lower * (low - high)]
        low, high = low + lower, high - 1 + lower
        below, above = median - ordered[left], ordered[right] - median
        lower = int(below <= above)
        distances[k] = min(below, above)
        to[k] = places[right + lower * (left - right)]
        left, right = left - lower, right + 1 - lower


@helper
def _autocovariance(z: Pointer, chains: int, length: int, stride: int, lag: int) -> float:
    first, second = spread(0.0), spread(0.0)
    for chain in range(0, chains, 2):
        for i in range(chain * stride, chain * stride + length - lag, WIDTH):
            first += load(z, i) * load(z, i + lag)
            second += load(z, i + stride) * load(z, i + stride + lag)
    return total(first + second) / (chains * length)


@helper
def _variances(z: Pointer, chains: int, length: int, stride: int) -> tuple[float, float]:
    """Centre each chain. Returns the variance within chains, and that of all draws."""
    sum_of_means = sum_of_squares = 0.0
    for chain in range(chains):
        own, summed = advance(z, chain * stride), spread(0.0)
        for i in range(0, length, WIDTH):
            summed += load(own, i)
        mean = total(summed) / length
        for i in range(length):
            own[i] -= mean
        sum_of_means += mean
        sum_of_squares += mean * mean
    between = (sum_of_squares - sum_of_means * sum_of_means / chains) / (chains - 1)
    variance = _autocovariance(z, chains, length, stride, 0)
    return variance * length / (length - 1), variance + between


@helper
def _correlation_time(
    z: Pointer, chains: int, length: int, stride: int, within: float, overall: float
) -> float:
    """Geyer's initial monotone sequence, which stops after a few lags if chains mix well."""
    even, summed, smallest, lag = 1.0, 0.0, math.inf, 1
    odd = 1.0 - (within - _autocovariance(z, chains, length, stride, 1)) / overall
    while lag < length - 3 and even + odd > 0.0:
        smallest = min(smallest, even + odd)
        summed += smallest
        even = 1.0 - (within - _autocovariance(z, chains, length, stride, lag + 1)) / overall
        odd = 1.0 - (within - _autocovariance(z, chains, length, stride, lag + 2)) / overall
        lag += 2
    last = even if even > 0.0 or even + odd >= 0.0 else 0.0
    return max(2.0 * summed + last - 1.0, 1.0 / math.log10(chains * length))


@kernel(types.void(DOUBLES, INTEGERS, *[INTEGER] * 4, *[DOUBLES] * 3, INTEGERS, DOUBLES))
def _mixing(
    sorted_values: Pointer,
    sorted_places: Pointer,
    parameters: int,
    chains: int,
    length: int,
    stride: int,
    scores: Pointer,
    z: Pointer,
    distances: Pointer,
    folded_places: Pointer,
    result: Pointer,
) -> None:
    count = chains * length
    for k in range(parameters):
        ordered, places = advance(sorted_values, k * count), advance(sorted_places, k * count)
        if ordered[0] == ordered[count - 1]:
            continue
        _score(ordered, places, count, scores, z)
        within, overall = _variances(z, chains, length, stride)
        result[2 * k] = count / _correlation_time(z, chains, length, stride, within, overall)
        ratio = overall / within
        _fold(ordered, places, count, distances, folded_places)
        if distances[0] < distances[count - 1]:
            _score(distances, folded_places, count, scores, z)
            within, overall = _variances(z, chains, length, stride)
            ratio = max(ratio, overall / within)
        result[2 * k + 1] = math.sqrt(ratio)


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> np.ndarray:
    """The scores of ranks 1, 1½, 2, …, count."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _assess(values: np.ndarray, result: np.ndarray, batch: int) -> None:
    _, chains, draws = values.shape
    length = draws // 2
    count = 2 * chains * length
    stride = padded(length) + WIDTH  # zeros follow each half chain, so lags need no remainder
    places = (np.arange(2 * chains)[:, None] * stride + np.arange(length)).ravel()
    mask = (1 << int(places[-1]).bit_length()) - 1
    work = np.zeros(2 * chains * stride), np.empty(count), np.empty(count, np.int64)
    for start in range(0, len(values), batch):
        some = values[start : start + batch]
        if draws % 2:
            some = np.delete(some, length, axis=2)
        keys = some.reshape(len(some), count).astype(np.float64)
        with np.errstate(invalid="ignore"):
            keys -= keys[:, :1].copy()
            keys[~np.isfinite(keys.sum(axis=1))] = 0.0
        # A value's last bits carry its place: a plain sort is several times faster than argsort.
        bits = keys.view(np.int64)
        bits &= ~mask
        bits |= places
        keys.sort(axis=1)
        order = bits & mask
        bits ^= order
        sizes = len(some), 2 * chains, length, stride
        _mixing(keys, order, *sizes, _normal_scores(count), *work, result[start : start + batch])


def bulk_ess_and_rhat(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both for each parameter of an array (parameter, chain, draw).

    They are NaN for a parameter that never moves or is not finite, and with under four draws.
    """
    parameters, chains, draws = values.shape
    result = np.full((parameters, 2), np.nan)
    if draws >= FEWEST_DRAWS:
        batch = max(1, _BATCH_VALUES // (chains * draws))
        size = batch * _JOB_BATCHES
        map_threads(
            lambda at: _assess(values[at : at + size], result[at : at + size], batch),
            range(0, parameters, size),
        )
    return result[:, 0], result[:, 1]


def tail_ess(values: np.ndarray) -> np.ndarray:
    """The smaller of the effective sample sizes for the 5% and 95% points."""
    result = np.empty(len(values))
    size = max(1, 32 * _BATCH_VALUES // math.prod(values.shape[1:]))
    for at in range(0, len(values), size):
        some = values[at : at + size]
        ordered = np.sort(some.reshape(len(some), -1), axis=1)
        points = (ordered[:, int(q * (ordered.shape[1] - 1)), None, None] for q in (0.05, 0.95))
        result[at : at + size] = np.fmin(*(bulk_ess_and_rhat(some <= p)[0] for p in points))
    return result
