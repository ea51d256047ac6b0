"""Where each part's predictor lies and how far it may move: what default priors scale with."""

import math
from dataclasses import dataclass

import numpy as np

from twopart.design.matrices import Matrices
from twopart.families import Family
from twopart.families.body import Moments

_GATE_UNITS = {"logit": 1.0, "probit": 0.6, "cloglog": 0.7}


@dataclass(frozen=True)
class Scale:
    centre: float  # where the default prior puts the predictor
    unit: float
    typical: float  # where the data put it; a coupling to the part is centred here


def _mean_and_variance(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(values @ weights / weights.sum())
    return mean, float((values - mean) ** 2 @ weights / weights.sum())


def _body_scales(
    family: Family, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float
) -> tuple[Scale, Scale]:
    link = family.links["level"]
    mean = float(np.average(y, weights=weights))
    variance = _mean_and_variance(y / mean, weights)[1]
    moments = Moments(mean, variance, _mean_and_variance(np.log(y), weights)[1])
    varied = moments.log_variance > 1e-24
    rest, spread = _mean_and_variance(link.apply(y) - offset, weights)
    centre = rest + float(np.average(np.broadcast_to(offset, y.shape), weights=weights))
    if link.name == "identity":
        unit = mean * math.sqrt(variance if varied else 1)
    elif link.name == "logit":
        centre, unit = float(link.apply(mean)), 1.0
    else:
        unit = max(1.0, math.sqrt(spread))
    dispersion = math.log(family.body.rough_dispersion(moments)) if varied else 0.0
    return Scale(centre, unit, centre), Scale(dispersion, 0.6, dispersion)


def part_scales(
    family: Family, matrices: Matrices, y: np.ndarray | None, weights: np.ndarray
) -> dict[str, Scale]:
    """Without an outcome, as when data are simulated, the level is taken to be near 1."""
    scales = {
        part: Scale(0.0, _GATE_UNITS.get(link.name, 1.0), 0.0)
        for part, link in family.links.items()
    }
    if y is None:
        return scales
    inside = (y > 0) & (y < family.body.upper)
    if inside.any():
        offset = matrices.parts["level"].offset
        level, dispersion = _body_scales(
            family, y[inside], weights[inside], 0.0 if offset is None else offset[inside]
        )
        scales |= {"level": level} | ({"dispersion": dispersion} if "dispersion" in scales else {})
    ones = float(weights[y == family.body.upper].sum())
    spikes, everything = float(weights[~inside].sum()), float(weights.sum())
    shares = {"zero": (spikes, everything), "boundary": (spikes, everything), "one": (ones, spikes)}
    for part in shares.keys() & scales.keys():
        share = (shares[part][0] + 0.5) / (shares[part][1] + 1)
        scales[part] = Scale(0.0, scales[part].unit, float(family.links[part].apply(share)))
    return scales
