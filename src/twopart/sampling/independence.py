"""Metropolis–Hastings with proposals from one multivariate t, scored in batches.

With many rows and few parameters the posterior is close to normal, nearly every proposal is
accepted, and a draw costs one pass over the rows with no gradient.
"""

from collections.abc import Callable

import numpy as np

from twopart.sampling.start import Start
from twopart.sampling.target import Target

_PILOT = 256
_BURN_IN = 10
_LEAST_EFFICIENCY = 0.5  # the share of proposals that their weights make effective
_LARGEST_K = 0.7
_HARMLESS_WEIGHT = 6.0  # times the mean: however its tail looks, a chain soon leaves such a point


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail (Zhang and Stephens, 2009)."""
    tail = np.sort(weights)[-int(min(len(weights) / 5, 3 * len(weights) ** 0.5)) - 1 :]
    excess = tail[1:] - tail[0]
    grid = np.arange(1, 31 + int(len(excess) ** 0.5))
    with np.errstate(all="ignore"):
        rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / (grid - 0.5))) / (
            3 * excess[len(excess) // 4]
        )
        shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
        fits = len(excess) * (np.log(-rates / shapes) - shapes - 1)
        shares = np.exp(fits - fits.max())
        return float(np.log1p(-(rates @ shares / shares.sum()) * excess).mean())


def _suits(log_weights: np.ndarray) -> bool:
    if not np.isfinite(log_weights.max()):
        return False
    weights = np.exp(log_weights - log_weights.max())
    if weights.mean() ** 2 < _LEAST_EFFICIENCY * np.mean(weights**2):
        return False
    return weights.mean() * _HARMLESS_WEIGHT > 1 or pareto_k(weights) < _LARGEST_K


class _Proposal:
    def __init__(self, target: Target, start: Start, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.centre, self.root = start.point.copy(), start.root
        self.df = 10.0 + 4 * target.dimension

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the proposal's log density at them."""
        size = self.target.dimension
        z = self.rng.standard_normal((count, size))
        z *= np.sqrt(self.df / self.rng.chisquare(self.df, (count, 1)))
        points = np.tile(self.centre, (count, 1))
        points[:, :size] += z @ self.root.T
        return points, -0.5 * (self.df + size) * np.log1p(np.einsum("ij,ij->i", z, z) / self.df)

    def recentre(self) -> None:
        """Move from the mode toward the mean, which skew sets apart.

        Gradients at mirrored points cancel all but the skew, so a few pairs measure it well.
        """
        size = self.target.dimension
        points = np.tile(self.centre, (2 * size, 1))
        points[:, :size] += np.concatenate([self.root.T, -self.root.T])
        values, gradients = self.target.evaluate(points, gradient=True)
        if np.isfinite(values).all():
            # Where the gradients are those of a normal law, thick tails would only waste proposals.
            misfit = gradients[:, :size] @ self.root + np.concatenate([np.eye(size), -np.eye(size)])
            self.df *= float(np.clip(0.05 / np.sqrt(np.mean(misfit**2) * size + 1e-12), 1, 6))
            pull = gradients[:, :size].sum(axis=0) @ self.root / 2
            self.centre[:size] += self.root @ np.clip(pull, -1, 1)


def sample_independently(
    target: Target,
    start: Start,
    rng: np.random.Generator,
    chains: int,
    draws: int,
    advanced: Callable[[int], None],
) -> np.ndarray | None:
    """Points (chain, draw, coordinate), or None if the proposal does not fit the density."""
    proposal = _Proposal(target, start, rng)
    proposal.recentre()
    count = max(chains * (draws + _BURN_IN), 2 * _PILOT)
    points, log_proposal = proposal.draw(count)
    log_weights = np.empty(count)
    size = max(_PILOT, int(0.5 / target.seconds))
    for first in (0, *range(_PILOT, count, size)):
        some = slice(first, first + size if first else _PILOT)
        log_weights[some] = target.evaluate(points[some])[0] - log_proposal[some]
        advanced(len(log_weights[some]))
        if not first and not _suits(log_weights[some]):
            return None
    if not _suits(log_weights):
        return None
    offers = (log_weights + rng.standard_exponential(count)).tolist()
    weights, kept = log_weights.tolist(), []
    length = count // chains
    for first in range(0, chains * length, length):
        at = first
        for k in range(first, first + length):
            at = k if offers[k] > weights[at] else at
            kept.append(at)
    return points[np.array(kept).reshape(chains, length)[:, -draws:]]
