"""Metropolis–Hastings with proposals from one multivariate t, scored in batches.

With many rows and few parameters the posterior is close to normal, nearly every proposal is
accepted, and a draw costs one pass over the rows with no gradient. Its weights say nothing of
places that it never proposes, so it also probes beyond them, and gives way to NUTS if mass may
lie there.
"""

from collections.abc import Callable

import numpy as np

from twopart.sampling.newton import Mode
from twopart.sampling.target import Target

_PILOT = 256
_BURN_IN = 10
_LEAST_EFFICIENCY = 0.5  # the share of proposals that their weights make effective
_PILOT_EFFICIENCY = 0.4  # lower, since so few proposals measure it roughly
_LARGEST_K = 0.7
_HARMLESS_WEIGHT = 6.0  # times the mean: however its tail looks, a chain soon leaves such a point
_PROBE_DISTANCE = 4.0  # in sds: about as far as the furthest proposal goes in any one direction
_MOST_BEYOND = 1e-3  # of the mass, past one probe; a normal law has 3e-5
_SUSPECTS = 8  # the heaviest proposals, whose directions are probed too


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


def _efficiency(log_weights: np.ndarray) -> float:
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return weights.mean() ** 2 / np.mean(weights**2)


def _suits(log_weights: np.ndarray) -> bool:
    if _efficiency(log_weights) < _LEAST_EFFICIENCY:
        return False
    weights = np.exp(log_weights - log_weights.max())
    return weights.mean() * _HARMLESS_WEIGHT > 1 or pareto_k(weights) < _LARGEST_K


class _Proposal:
    def __init__(self, target: Target, mode: Mode, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.centre, self.root = mode.point.copy(), mode.root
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


def _thin_tails(target: Target, mode: Mode, directions: np.ndarray) -> bool:
    """Whether next to no mass lies far out from the mode in each direction, given in sds.

    A tail may follow a ridge that curves away from the straight line. The gradient across the
    line says how much higher that ridge is, and the gradient along it how slowly the tail falls.
    """
    size = target.dimension
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    points = np.tile(mode.point, (len(directions), 1))
    points[:, :size] += _PROBE_DISTANCE * directions @ mode.root.T
    heights, gradients = target.evaluate(points, gradient=True)
    inside = np.isfinite(heights)
    slopes = gradients[inside, :size] @ mode.root
    along = (slopes * directions[inside]).sum(axis=1)
    across_squared = (slopes**2).sum(axis=1) - along**2
    rise = np.minimum(0.5 * across_squared, _PROBE_DISTANCE**2 / 2)
    ridge = heights[inside] + rise - mode.height
    beyond = np.exp(np.minimum(ridge, 0)) / np.sqrt(2 * np.pi) / np.maximum(-along, 1e-9)
    return bool((beyond < _MOST_BEYOND).all())


def sample_independently(
    target: Target,
    mode: Mode,
    rng: np.random.Generator,
    chains: int,
    draws: int,
    advanced: Callable[[int], None],
) -> np.ndarray | None:
    """Points (chain, draw, coordinate), or None if the proposal does not fit the density."""
    proposal = _Proposal(target, mode, rng)
    proposal.recentre()
    count = max(chains * (draws + _BURN_IN), 2 * _PILOT)
    points, log_proposal = proposal.draw(count)

    def weighed(some: slice) -> np.ndarray:
        scores = target.evaluate(points[some])[0] - log_proposal[some]
        advanced(len(scores))
        return scores

    pilot = weighed(slice(_PILOT))
    # A row of the root is the way that all coordinates go, on average, when one is far out.
    axes = np.concatenate([mode.root, -mode.root])
    if _efficiency(pilot) < _PILOT_EFFICIENCY or not _thin_tails(target, mode, axes):
        return None
    size = max(_PILOT, int(0.5 / target.seconds))
    rest = (weighed(slice(first, first + size)) for first in range(_PILOT, count, size))
    log_weights = np.concatenate([pilot, *rest])
    heaviest = points[np.argsort(log_weights)[-_SUSPECTS:]] - mode.point
    suspects = np.linalg.solve(mode.root, heaviest.T[: target.dimension]).T
    if not (_suits(log_weights) and _thin_tails(target, mode, suspects)):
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
