"""The ordered beta law (Kubinec, 2023): one predictor η sets the level and both spikes.

P(0) = logistic(cut_zero − η) and P(1) = logistic(η − cut_one). Otherwise the outcome has a beta
law with the mean logistic(η).
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from twopart.compiled.lanes import Lanes, Pointer, where
from twopart.compiled.rows import general_kernel, predictor, statistic
from twopart.families.body import Seen, mean_and_variance
from twopart.families.catalogue.beta import BetaBody
from twopart.families.gates import Gate, Links, Makeup
from twopart.families.links import LINKS
from twopart.families.parts import Scale, scalar
from twopart.families.pieces import Array, Piece
from twopart.families.special import log_any, logistic
from twopart.priors import Normal, ScalarPrior

_LOGIT = LINKS["logit"]
CUT_SD = 2.5  # of the default priors, in the level's units


@general_kernel
def _cuts(data: Pointer, buffer: Pointer) -> tuple[Lanes, ...]:
    """The chance of neither spike is (1 − P(0)) (1 − P(1)) (1 − exp(cut_zero − cut_one))."""
    zeros, ones = statistic(data, 0), statistic(data, 1)
    level, cut_zero, cut_one = predictor(buffer, 0), predictor(buffer, 1), predictor(buffer, 2)
    inside, gap = 1.0 - zeros - ones, cut_one - cut_zero
    p_zero, _, log_zero, log_not_zero = logistic(cut_zero - level)
    p_one, _, log_one, log_not_one = logistic(level - cut_one)
    log_room, room_slope = log_any(gap, gap * -math.inf)
    value = zeros * log_zero + ones * log_one
    value += where(inside > 0.0, inside * (log_not_zero + log_not_one + log_room), 0.0)
    by_zero, by_one = zeros - (1.0 - ones) * p_zero, ones - (1.0 - zeros) * p_one
    by_gap = inside * room_slope / gap
    return value, by_one - by_zero, by_zero - by_gap, by_gap - by_one


def _cut_prior(scale: Scale) -> ScalarPrior:
    return Normal(scale.centre, CUT_SD * scale.unit)


class Cuts(Gate):
    parts = (scalar("cut_zero", _cut_prior), scalar("cut_one", _cut_prior, above="cut_zero"))
    reads_level = True
    gives_zeros = True
    gives_ones = True

    def _past(self, cut: str) -> Array:
        return self.settings["level"].predictor - self.settings[cut].value

    @cached_property
    def zero(self) -> Array:
        return _LOGIT.inverse(-self._past("cut_zero"))

    @cached_property
    def one(self) -> Array:
        return _LOGIT.inverse(self._past("cut_one"))

    @cached_property
    def passed(self) -> Array:
        room = -np.expm1(self.settings["cut_zero"].value - self.settings["cut_one"].value)
        return (
            _LOGIT.inverse(self._past("cut_zero")) * _LOGIT.inverse(-self._past("cut_one")) * room
        )

    @staticmethod
    def pieces(links: Links, mask: np.ndarray, zero: Array, one: Array) -> list[Piece]:
        return [Piece(_cuts, ("level", "cut_zero", "cut_one"), mask, (zero, one), poolable=True)]

    @staticmethod
    def scales(links: Links, seen: Seen, of_body: dict[str, Scale]) -> dict[str, Scale]:
        """Each cut is centred where it gives its spike's share in a typical row.

        Rows may run from all zeros to all ones, so the level's unit follows their spread.
        """
        rows, centre = float(seen.weights.sum()), of_body["level"].centre
        inside = seen.y[(seen.y > 0) & (seen.y < 1)]
        ends = (inside.min() / 2, (1 + inside.max()) / 2) if len(inside) else (0.1, 0.9)
        logits = _LOGIT.apply(np.clip(seen.y, *ends)) - seen.offset
        unit = max(1.0, math.sqrt(mean_and_variance(logits, seen.weights)[1]))
        scales = {"level": replace(of_body["level"], unit=unit)}
        for cut, spike, side in (("cut_zero", 0, 1), ("cut_one", 1, -1)):
            share = (seen.weights[seen.y == spike].sum() + 0.5) / (rows + 1.5)
            place = centre + side * float(_LOGIT.apply(share))
            scales[cut] = Scale(place, unit, place)
        return scales


FAMILIES: dict[str, Makeup] = {"ordered_beta": (Cuts, BetaBody)}
