"""Nodes and weights for averaging over a few independent standard normals."""

from typing import Any

import numpy as np
from scipy.special import ndtri

_WIDENING = 1.3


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
