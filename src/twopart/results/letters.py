"""Intervals that hold for many comparisons at once, and the letter groups that follow from them."""

from collections.abc import Iterable, Iterator
from itertools import count, product
from string import ascii_lowercase

import numpy as np
from scipy import special

from twopart import limits
from twopart.errors import LimitError

_SHARES = special.ndtr([-2.0, 0.0, 2.0])


def sides(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of (row, draw): the median, and an sd for each side of it, since draws may be skewed."""
    low, middle, high = np.quantile(draws, _SHARES, axis=1, keepdims=True)
    return middle, np.maximum((middle - low) / 2, 1e-300), np.maximum((high - middle) / 2, 1e-300)


def clear_among(draws: np.ndarray, looks: int, interval: float) -> np.ndarray:
    """For (comparison, draw): whether each excludes 0, by Šidák's allowance for that many looks."""
    middle, below, above = sides(draws)
    needed = special.ndtri((1 + interval ** (1 / max(looks, 1))) / 2)
    return ((middle > needed * below) | (-middle > needed * above)).ravel()


def _clear_together(blocks: Iterable[np.ndarray], interval: float = 0.95) -> np.ndarray:
    """For comparisons, as blocks of (comparison, draw): whether each one's interval excludes 0.

    Every interval reaches equally many sds from its median: enough that, in that share of draws,
    all the comparisons are inside theirs.
    """
    furthest: np.ndarray | float = 0.0
    zero_at = []
    for block in blocks:
        middle, below, above = sides(block)
        distances = np.maximum((block - middle) / above, (middle - block) / below)
        furthest = np.maximum(furthest, distances.max(axis=0))
        zero_at.append(np.maximum(-middle / above, middle / below).ravel())
    return np.concatenate(zero_at) > np.quantile(furthest, interval)


def _names() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))


def letter_groups(values: np.ndarray, interval: float) -> list[str]:
    """For (row, draw), best first. Two rows share a letter unless they clearly differ."""
    rows = len(values)
    if rows > limits.LETTER_ROWS:
        raise LimitError(f"Letter groups take up to {limits.LETTER_ROWS} rows, and not {rows:,}.")
    alike = np.ones((rows, rows), dtype=bool)
    if rows > 1:
        scores = np.log(values) if (values > 0).all() else values  # ratios are nearer to normal
        pairs = (scores[first + 1 :] - scores[first] for first in range(rows - 1))
        alike[np.triu_indices(rows, 1)] = ~_clear_together(pairs, interval)
        alike &= alike.T
    groups, shown = [], np.zeros_like(alike)
    while (missing := np.argwhere(alike & ~shown)).size:
        # Start from a pair that has no letter yet, and take in every row that is like all so far.
        members = alike[missing[0]].all(axis=0)
        for row in range(rows):
            if members[row]:
                members &= alike[row]
        groups.append(members)
        shown[np.ix_(members, members)] = True
    groups.sort(key=lambda members: (members.argmax(), np.flatnonzero(members).mean()))
    named, gap = list(zip(_names(), groups, strict=False)), " " if len(groups) > 26 else ""
    return [gap.join(name for name, members in named if members[row]) for row in range(rows)]
