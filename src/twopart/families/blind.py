"""What a part's default prior should say where the data have only zeros."""

from dataclasses import dataclass

import numpy as np

from twopart.families.body import mean_and_variance
from twopart.families.family import Family
from twopart.families.observations import Observations
from twopart.families.parts import COEFFICIENT_SD, Scale

_SDS = 0.25, 1.5  # the least and the most that a level's sd is taken to be, in logs or logits


@dataclass(frozen=True, eq=False)
class Blind:
    """Where the `rows` alone reach a part's predictor, it is Normal(centre, sd)."""

    rows: np.ndarray
    centre: float
    sd: float
    # If those rows say nothing at all of the part: what the others show of it, on its link's scale.
    shown: np.ndarray | None = None


def _of_level(family: Family, observed: Observations, scale: Scale, rows: np.ndarray) -> Blind:
    link, wide = family.links["level"], COEFFICIENT_SD * scale.unit
    if not family.named("gate"):  # zeros show that the level is low, and the prior says how low
        return Blind(rows, scale.centre, wide)
    out_of = 1.0 if observed.trials is None else observed.trials + 1
    shown = np.zeros(len(rows))
    shown[~rows] = link.apply((observed.y / out_of)[~rows])
    mean, variance = mean_and_variance(shown[~rows], observed.weights[~rows])
    # With the identity link, the level has to stay positive.
    sd = min(scale.unit, mean / 3) if link.name == "identity" else np.clip(variance**0.5, *_SDS)
    if family.gate.keeps_zeros_of(family.body):
        # The zeros may be the body's, so the level may be far lower. It is no likelier to be high.
        return Blind(rows, scale.centre + 2 * (sd - wide), wide)
    return Blind(rows, scale.centre, float(sd), shown - mean + scale.centre)


def blind_spots(
    family: Family, observed: Observations, scales: dict[str, Scale]
) -> dict[str, Blind]:
    zeros = observed.lower == 0
    rows = zeros | ((observed.lower == 1) & family.gate.gives_ones & bool(family.named("gate")))
    if not rows.any() or not observed.weights[~rows].any():
        return {}
    spots = {"level": _of_level(family, observed, scales["level"], rows)}
    if "zero" in family.named("gate"):
        gate = scales["zero"]
        spots["zero"] = Blind(rows, max(gate.typical, gate.centre), COEFFICIENT_SD * gate.unit)
    if "dispersion" in scales and not scales["dispersion"].drift:
        spots["dispersion"] = Blind(
            rows, scales["dispersion"].centre, scales["dispersion"].unit / 2
        )
    return spots
