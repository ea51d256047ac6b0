"""Parameters on scales with no bounds, where their draws can be moved freely."""

import numpy as np
from scipy import special

Bounds = tuple[float, float]
_TINY = 1e-300


def unbounded(values: np.ndarray, bounds: Bounds) -> np.ndarray:
    least, most = bounds
    above = np.log(np.maximum(values - least, _TINY)) if np.isfinite(least) else 0.0
    below = np.log(np.maximum(most - values, _TINY)) if np.isfinite(most) else 0.0
    return np.subtract(above, below) if np.isfinite(bounds).any() else values


def bounded(free: np.ndarray, bounds: Bounds) -> np.ndarray:
    least, most = bounds
    if np.isfinite(bounds).all():
        return least + (most - least) * special.expit(free)
    if np.isfinite(least):
        return least + np.exp(free)
    return most - np.exp(-free) if np.isfinite(most) else free
