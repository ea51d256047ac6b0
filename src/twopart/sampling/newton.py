"""Finding a mode of a density, and the curvature there, by Newton's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twopart.errors import LimitError, ModelError
from twopart.sampling.climbing import climb
from twopart.sampling.target import Target

CAUTION = 0.4  # shortens the steps that whitened effects take while a mode is sought
_DIFFERENCE = 1e-6
_LONGEST_STEP = 3.0
_LENGTHS = np.array([1.0, 0.4, 0.1, 0.01, 1e-4])
_MOST_ROUNDING = 0.1  # in a third difference of the log density


@dataclass(frozen=True)
class Mode:
    """A normal approximation to the core coordinates around a local maximum."""

    point: np.ndarray
    height: float  # the log density there
    root: np.ndarray  # of the covariance that the curvature implies
    log_mass: float  # by Laplace's approximation, up to a constant that all modes share
    converged: bool

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    @cached_property
    def precision(self) -> np.ndarray:
        inverse = np.linalg.inv(self.root)
        return inverse.T @ inverse

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        gaps = (points - self.point)[..., : len(self.root)]
        return ((gaps @ self.precision) * gaps).sum(axis=-1)

    def holds(self, point: np.ndarray) -> bool:
        """Whether the point is no further out than draws around this mode usually are."""
        return bool(self.squared_distance(point) <= len(self.root) + 1)


def _hessian(target: Target, point: np.ndarray, count: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The log density, and its gradient and minus its Hessian in the first coordinates."""
    points = np.tile(point, (count + 1, 1))
    points[1:, :count] += _DIFFERENCE * np.eye(count)
    values, gradients = target.evaluate(points, gradient=True)
    hessian = np.nan_to_num(gradients[0, :count] - gradients[1:, :count], posinf=0, neginf=0)
    hessian = hessian.clip(-1e250, 1e250)
    hessian = (hessian + hessian.T) / (2 * _DIFFERENCE)
    hessian[~np.isfinite(values[1:])] = hessian[:, ~np.isfinite(values[1:])] = 0.0
    return values[0], gradients[0, :count], hessian


def _root(hessian: np.ndarray) -> np.ndarray:
    """Of the inverse of minus a Hessian, made definite."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(hessian)), 0.05))
    sizes, axes = np.linalg.eigh(scale[:, None] * hessian * scale)
    floor = np.minimum(0.01 * (scale**2 @ axes**2), 0.5)  # nothing is wider than about 10
    return scale[:, None] * axes / np.sqrt(np.maximum(np.abs(sizes), floor))


def conditional_root(target: Target, points: np.ndarray, count: int) -> np.ndarray:
    """Of the first coordinates' covariance given the others, by the mean curvature at points."""
    return _root(np.mean([_hessian(target, point, count)[2] for point in points], axis=0))


def feasible_point(target: Target, rng: np.random.Generator) -> np.ndarray:
    points = np.zeros((1, target.stride))
    for spread in (0.3, 1.0, 2.0, None):
        values = target.evaluate(points)[0]
        if np.isfinite(values).any():
            return points[values.argmax()]
        points = np.zeros((64, target.stride))
        points[:, : target.core] = (spread or 0) * rng.standard_normal((64, target.core))
        points[32:] = np.abs(points[32:])
    raise ModelError(
        "The model gives these data no chance at any starting value. Check that offsets are on "
        "the link's scale, that the priors allow the data, and that a level with the identity "
        "link can be positive in every row."
    )


def retune_safely(target: Target, points: np.ndarray, kept: np.ndarray, caution: float = 0) -> None:
    """Retune at `points`, unless that would leave one of `kept` outside the support."""
    undo = target.saved_tuning()
    target.retune(points, caution)
    if not np.isfinite(target.evaluate(kept)[0]).all():
        undo()


def find_mode(target: Target, point: np.ndarray) -> Mode:
    """Whitened coordinates stay at 0 and are retuned on the way, which integrates them out."""
    core = target.core
    # With whitened effects the density changes under our feet, and warm-up finishes the job.
    enough, rounds = (0.3, 12) if target.adjustable else (1e-3, 60)
    converged = False
    for attempt in range(rounds):
        if target.adjustable:
            retune_safely(target, point[None], point[None], CAUTION)
        value, gradient, hessian = _hessian(target, point, core)
        root = _root(hessian)
        pull = np.nan_to_num(gradient @ root)
        if converged := bool(pull @ pull < enough and attempt >= 2 * target.adjustable):
            break
        step = root @ pull
        step *= min(1.0, _LONGEST_STEP * (1 + attempt) / np.abs(step).max(initial=1e-300))
        tries = np.tile(point, (len(_LENGTHS), 1))
        tries[:, :core] += _LENGTHS[:, None] * step
        values = target.evaluate(tries)[0]
        if values.max() > value:
            point, value = tries[values.argmax()], values.max()
        elif not target.adjustable:
            break
    return Mode(point, float(value), root, value + np.linalg.slogdet(root)[1], converged)


def refined(target: Target, mode: Mode) -> Mode:
    """The mode with the whitened coordinates climbed and measured too, for weighing it with others.

    At 0 they can be far from their best, as when crossed groups share out a large intercept.
    """
    core = target.core
    point, height = climb(target, mode.point, np.eye(target.dimension))
    root = conditional_root(target, point[None], target.dimension)
    retune_safely(target, point[None], mode.point[None])
    point[core:] = 0.0
    marginal = np.linalg.qr(root[:core].T).R.T
    return Mode(point, height, marginal, height + np.linalg.slogdet(root)[1], mode.converged)


def refuse_rounding(target: Target, mode: Mode) -> None:
    """Over steps of a thousandth of an sd, a third difference is nothing but rounding error."""
    points = np.tile(mode.point, (8, 1))
    points[:, : target.core] += 1e-3 * np.outer(np.arange(8), mode.root.sum(axis=1))
    values = target.evaluate(points)[0]
    if np.isfinite(values).all() and np.abs(np.diff(values, 3)).max() > _MOST_ROUNDING:
        raise LimitError(
            "This posterior is too narrow for 16-digit arithmetic, whose rounding would distort "
            "it. Look for huge frequencies, an outcome that the terms fit almost exactly, or a "
            "prior that is very far from the data."
        )
