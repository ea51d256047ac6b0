"""The sandwich, in directions along which the posterior has a variance of 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

_FALSE_ALARMS = 0.15  # at most, for each part of a true model. One costs a few percent of width
_KURTOSIS = 10  # about the most that a true model gives a unit's influence
_MONTE_CARLO = 4  # over the effective draws: the variance that those add to a ratio


def whitened(draws: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Of (unknown, draw): what the `given` ones leave, made uncorrelated and of variance 1.

    The symmetric root keeps each direction as near as it can be to its own unknown.
    """
    rest, given = (each - each.mean(axis=1, keepdims=True) for each in (draws, given))
    if len(given):
        given = given / np.maximum(given.std(axis=1, keepdims=True), 1e-300)
        rest -= rest @ given.T @ np.linalg.pinv(given @ given.T, hermitian=True) @ given
    rest /= np.maximum(np.sqrt(np.einsum("jd,jd->j", rest, rest)), 1e-300)[:, None]
    sizes, axes = np.linalg.eigh(rest @ rest.T)
    roots = np.where(sizes > 1e-12, np.maximum(sizes, 1e-12) ** -0.5, 0) * np.sqrt(draws.shape[1])
    return (axes * roots) @ axes.T @ rest


def are_normal(directions: np.ndarray) -> np.ndarray:
    """For each, by its skewness and kurtosis."""
    squares = directions * directions
    skews, tails = (
        np.einsum("jd,jd->j", squares, each) / squares.shape[1] for each in (directions, squares)
    )
    return (np.abs(skews) < 0.2) & (np.abs(tails - 3) < 0.4)


@dataclass(frozen=True)
class Sandwich:
    """Under a true model it is the identity, or less where the prior decides."""

    first: np.ndarray  # (unit, direction): influences, from each half of the draws
    second: np.ndarray
    effective_draws: float

    @cached_property
    def matrix(self) -> np.ndarray:
        product = self.first.T @ self.second
        return (product + product.T) / 2

    @cached_property
    def _noise(self) -> np.ndarray:
        """The variance of each direction's ratio, if it is 1.

        Its usual estimate would let one huge outcome hide itself, so it is capped by what the
        number of units that matter would give.
        """
        sizes = np.abs(self.first if self.first is self.second else (self.first + self.second) / 2)
        total = np.ones(len(sizes)) @ sizes
        sizes *= sizes
        squares, fourths = np.ones(len(sizes)) @ sizes, np.einsum("uj,uj->j", sizes, sizes)
        most = _KURTOSIS * squares / np.maximum(total**2, 1e-300)
        return np.minimum(np.maximum(fourths - squares**2 / len(sizes), 0), most)

    def against(self, curvature: np.ndarray) -> "Sandwich":
        """A posterior with a long tail is wider than its curvature says, and that alone would
        swell the sandwich. This takes it back out."""
        sizes, axes = np.linalg.eigh(curvature)
        shrinking = (axes / np.sqrt(np.maximum(sizes, 1))) @ axes.T
        first = self.first @ shrinking
        second = first if self.second is self.first else self.second @ shrinking
        return Sandwich(first, second, self.effective_draws)

    def is_wider(self, own: np.ndarray) -> bool:
        """Whether it clearly exceeds the posterior in one of these directions, or on average."""
        excess = np.diag(self.matrix)[own] - 1 - len(self.matrix) / self.effective_draws
        noise = self._noise[own] + _MONTE_CARLO / self.effective_draws
        # The directions' errors go together, since the same large outcomes drive them all.
        on_average = excess.mean() / np.sqrt(noise.mean() * (0.3 + 0.7 / len(noise)))
        alone = (excess / np.sqrt(noise)).max()
        limits = special.ndtri(1 - _FALSE_ALARMS / 2 / np.array([1, len(noise) ** 2]))
        return bool(on_average > limits[0] or alone > limits[1])

    def steadied(self, parts: list[np.ndarray]) -> np.ndarray:
        """For these parts alone. Where units are few beside the directions, each part's matrix is
        shrunk towards its average ratio, as Ledoit and Wolf shrink a covariance."""
        steady, chosen = np.eye(len(self.matrix)), np.concatenate(parts)
        target, noise = np.zeros(len(steady)), np.zeros(len(steady))
        for own in parts:
            target[own] = np.diag(self.matrix)[own].mean()
            noise[own] = np.maximum(target[own], 0) * np.sqrt(self._noise[own] / _KURTOSIS)
        gaps = (self.matrix - np.diag(target))[np.ix_(chosen, chosen)]
        kept = max(0, 1 - noise.sum() ** 2 / max((gaps**2).sum(), 1e-300))
        steady[np.ix_(chosen, chosen)] = np.diag(target[chosen]) + kept * gaps
        return steady


def stretches(ratios: np.ndarray) -> np.ndarray:
    """What to add to the directions, as a matrix to multiply them by. None is narrowed."""
    sizes, axes = np.linalg.eigh(ratios)
    return (axes * (np.sqrt(np.maximum(sizes, 1)) - 1)) @ axes.T
