"""Averaging a quantity over the normal law of group effects."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri, roots_sh_legendre

from twopart.families import Family
from twopart.results.quantities import Quantity

_WIDENING = 1.3
_CORNER_POINTS = 32
_REACH, _FARTHEST_CORNER = 6.0, 30.0  # in sds


def _trapezoid(axis: dict[str, Any]) -> np.ndarray:
    """Close enough for the steepest part, and far enough for a level that grows along the axis."""
    steepest = max(float(np.quantile(np.abs(size), 0.95)) for size in axis.values())
    step = float(np.clip(0.9 / max(steepest, 1e-9), 0.15, 0.8))
    reach = 5.8 + min(float(np.max(np.abs(axis.get("level", 0)))), 6)
    return step * np.arange(-int(reach / step), int(reach / step) + 1)


def normal_rule(axes: list[dict[str, Any]], kinked: bool) -> list[tuple[np.ndarray, float]]:
    """Each axis says how far one normal moves each part's predictor.

    A grid is all but exact for a smooth quantity. Sobol points do better on the corners and steps
    of a quantile, and in many dimensions.
    """
    if not axes:
        return [(np.empty(0), 1.0)]
    if kinked or len(axes) > 2:
        from scipy.stats import qmc

        count = 256 if len(axes) == 1 else 1024
        z = _WIDENING * ndtri(qmc.Sobol(len(axes), scramble=False).random(count) + 0.5 / count)
        weights = np.exp(-0.5 * (1 - _WIDENING**-2) * (z * z).sum(axis=1))
    else:
        z = np.stack(np.meshgrid(*map(_trapezoid, axes)), axis=-1).reshape(-1, len(axes))
        weights = np.exp(-0.5 * (z * z).sum(axis=1))
    kept = weights > (1e-10 if len(axes) > 1 else 0)
    return list(zip(z[kept], (weights[kept] / weights[kept].sum()).tolist(), strict=True))


def _rule_up_to(corner: Any) -> Iterator[tuple[Any, Any]]:
    """For a function that is 0 from a corner on. The points crowd toward it, where it is steep."""
    corner = np.clip(corner, -_FARTHEST_CORNER, _REACH)
    length = np.maximum(corner, 0.0) + _REACH
    for point, weight in zip(*roots_sh_legendre(_CORNER_POINTS), strict=True):
        z = corner - length * point**2
        yield [z], np.exp(z * z * -0.5) * length * (2 * point * weight / np.sqrt(2 * np.pi))


def _axes(covariance: dict[tuple[str, str], Any], parts: list[str]) -> list[dict[str, Any]]:
    """A Cholesky factor, by columns, without those that have nothing left of their own."""
    axes: list[dict[str, Any]] = []
    for part in parts:
        left = covariance[part, part] - sum(axis[part] ** 2 for axis in axes)
        if np.max(left) > 1e-9 * np.max(covariance[part, part]):
            size = np.sqrt(np.maximum(left, 1e-300))
            shared = {p: sum(axis[p] * axis[part] for axis in axes) for p in parts}
            axes.append({p: (covariance[p, part] - shared[p]) / size for p in parts})
    return axes


def population_average(
    family: Family, quantity: Quantity, predictors: dict[str, Any], loadings: list[dict[str, Any]]
) -> Any:
    """Each loading says how far one independent standard normal moves each predictor."""
    parts = list(predictors)
    covariance = {(a, b): sum(own[a] * own[b] for own in loadings) for a in parts for b in parts}
    factor = 1.0
    if quantity.follows_level:
        # The quantity has a factor exp(level), which tilts the normal law exactly.
        parts.remove("level")
        factor = np.exp(0.5 * covariance["level", "level"])
        predictors = predictors | {p: predictors[p] + covariance[p, "level"] for p in parts}
    axes, total = _axes(covariance, parts), 0.0
    moving = [part for part in parts if np.any(covariance[part, part])]
    rule: Iterable[tuple[Any, Any]]
    if (share := quantity.hurdle_share(family)) and moving == ["zero"] and axes:
        corner = family.links["zero"].apply(share)
        rule = _rule_up_to((corner - predictors["zero"]) / axes[0]["zero"])
    else:
        rule = normal_rule(axes, quantity.kinked)
    for z, weight in rule:
        moves = {p: sum(a * axis[p] for a, axis in zip(z, axes, strict=True)) for p in moving}
        moved = {p: predictors[p] + move for p, move in moves.items()}
        total = total + weight * quantity.of(family.law_at(predictors | moved))
    return factor * total
