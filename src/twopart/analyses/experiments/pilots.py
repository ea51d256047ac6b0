"""What planning knows of the units to come: from pilot data, or from a few stated figures."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from twopart.analyses.experiments.basis import basis_of
from twopart.analyses.experiments.corrected import Corrected, Response
from twopart.analyses.experiments.events import open_table
from twopart.analyses.experiments.roles import Roles
from twopart.analyses.experiments.rows import Collected
from twopart.analyses.experiments.tails import unseen_square
from twopart.analyses.experiments.units import summing
from twopart.errors import DataError, ModelError, warn
from twopart.tables import Source

_POINTS = (np.arange(100_000) + 0.5) / 100_000
_FEW = 50  # units that are not zero


@dataclass(frozen=True)
class Population:
    """An arm's independent units, with deviations as shares of the control's mean."""

    deviations: np.ndarray  # what adjustment leaves of them, the largest first
    chances: np.ndarray
    taking_part: float  # the share that is not zero
    unseen: float  # the square that an arm allows for

    @classmethod
    def of(cls, y: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> "Population":
        chances, order = (
            weights / weights.sum(),
            np.argsort(-np.abs(residuals - np.average(residuals, weights=weights))),
        )
        share = float(chances @ (y != 0))
        unseen = (
            unseen_square(1 - share, chances @ y / share, chances @ y**2 / share)
            if (y == 0).any()
            else 0.0
        )
        return cls((residuals - chances @ residuals)[order], chances[order], share, unseen)

    @property
    def variance(self) -> float:
        return float(self.chances @ self.deviations**2)


def _share_after(share: float, p_zero_effect: float) -> float:
    if not 0 < share - p_zero_effect <= 1 + 1e-12:
        raise ModelError("This lift, or p_zero_effect, takes the chance of a zero out of 0 to 1.")
    return min(share - p_zero_effect, 1.0)


@dataclass(frozen=True, eq=False)
class SeenUnits:
    """Independent units like those to come. Amounts are shares of their mean."""

    y: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray
    cluster_size: float | None = None  # the mean number of rows
    capped: tuple[np.ndarray, np.ndarray] | None = None  # under a cap: the rows' amounts, weights

    @cached_property
    def rate(self) -> float | None:
        """The share that takes part, if all who do give the same, as with a conversion."""
        amounts = self.y[self.y != 0]
        alike = np.ptp(amounts) <= 1e-9 * amounts.max() and len(amounts) < len(self.y)
        return float(np.average(self.y != 0, weights=self.weights)) if alike else None

    def after_cap(self, lift: float) -> float:
        """What is left of a lift in the amounts, once the larger arm's have met the cap."""
        if self.capped is None:
            return lift
        (y, weights), factor = self.capped, max(1 + lift, 1 / (1 + lift))
        left = weights @ np.minimum(y * factor, y.max()) / (weights @ y)
        return float(left - 1 if lift > 0 else 1 / left - 1)

    def arm(self, lift: float, p_zero_effect: float) -> Population:
        if p_zero_effect and self.cluster_size:
            raise ModelError("A pilot of clusters takes a lift alone, with no p_zero_effect.")
        y, residuals, weights = self.y, self.residuals, self.weights
        share = np.average(y != 0, weights=weights)
        if y.all():  # the treatment may bring zeros where there were none
            y, residuals, weights = np.append(y, 0), np.append(residuals, -1), np.append(weights, 1)
        after, zeros, others = (
            _share_after(share, p_zero_effect),
            weights * (y == 0),
            weights * (y != 0),
        )
        chances = after * others / others.sum() + (1 - after) * zeros / zeros.sum()
        amounts, predicted = y * (1 + lift) * share / after, (y - residuals) * (1 + lift)
        kept = chances > 0
        return Population.of(amounts[kept], (amounts - predicted)[kept], chances[kept])


@dataclass(frozen=True)
class StatedClusters:
    """A cluster's mean is taken to be gamma."""

    share: float  # of rows that are not zero
    cv: float
    icc: float
    cluster_size: float
    rate = None

    def after_cap(self, lift: float) -> float:
        return lift

    def arm(self, lift: float, p_zero_effect: float) -> Population:
        of_row = (1 + self.cv**2) / _share_after(self.share, p_zero_effect) - 1
        design_effect = 1 + (self.cluster_size - 1) * self.icc
        variance = max(of_row * design_effect / self.cluster_size, 1e-12)
        y = (1 + lift) * special.gammaincinv(1 / variance, _POINTS[25::50]) * variance + 1e-300
        return Population.of(y, y, np.ones(len(y)))


Pilot = SeenUnits | StatedClusters


def _within(value: Any, least: float, most: float) -> bool:
    return isinstance(value, Real) and least <= float(value) <= most


def stated_pilot(p_zero: Any, cv: float, cluster_size: Any, icc: float) -> Pilot:
    if not (_within(p_zero, 0, 1 - 1e-12) and _within(cv, 0, 100)):
        raise ModelError("Give pilot data, or p_zero (from 0 to under 1) and cv (from 0 to 100).")
    share = 1 - p_zero
    if cluster_size is not None or icc:
        if not (_within(cluster_size, 1, 1e9) and _within(icc, 0, 1)):
            raise ModelError("Clusters need cluster_size (1 or more) and icc (from 0 to 1).")
        return StatedClusters(share, cv, icc, float(cluster_size))
    amounts = np.exp(np.sqrt(np.log1p(cv**2)) * special.ndtri(_POINTS))
    y, weights = amounts / amounts.mean() / share, np.full(len(amounts), share / len(amounts))
    if p_zero:
        y, weights = np.append(y, 0), np.append(weights, p_zero)
    return SeenUnits(y, y - 1, weights)


def read_pilot(source: Source, roles: Roles) -> Pilot:
    """The pilot is adjusted just as the experiment will be."""
    outcome = roles.outcomes[0]
    rows = Collected(open_table(source, roles).events(outcome, None), roles).rows
    units, response = rows.units, Response.of(rows.y, rows.per, rows.units.weights)
    if units.sizes[0] < 2 or np.ptp(rows.y) == 0:
        raise DataError(f"{outcome!r} does not vary in the pilot data. Use a larger pilot.")
    mean = np.average(rows.y, weights=units.weights)
    if mean <= 0:
        raise DataError(f"The mean of {outcome!r} in the pilot is not positive, so it has no lift.")
    if (count := units.count(rows.y != 0)) < _FEW and units.cluster is None:
        warn(f"The pilot has only {count:.0f} non-zero outcomes, so the plan is rough.")
    basis = basis_of(rows, roles.covariates)
    y, residuals = (
        rows.y / mean,
        Corrected(units, basis, [response]).residuals @ response.guide / mean,
    )
    capped = (y, units.weights) if roles.cap else None
    if units.cluster is None:
        return SeenUnits(y, residuals, units.weights, None, capped)
    size = units.weights.sum() / units.sizes[0]
    total = summing(units.cluster, units.weights / size)
    return SeenUnits(total @ y, total @ residuals, np.ones(total.shape[0]), size, capped)
