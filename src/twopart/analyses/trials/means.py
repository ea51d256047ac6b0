"""A quantity for each treatment, with every treatment given the same plots."""

from functools import cached_property

import numpy as np
import pandas as pd

from twopart.analyses.trials.design import TrialDesign
from twopart.analyses.trials.reach import Reach
from twopart.api import Fit
from twopart.results.averages import Averager
from twopart.results.quantities import resolve

_CODE = "(code)"  # a column for the groups to average by


class Means:
    """Arrays end in (treatment, draw), and are in the model's units times `unit`."""

    def __init__(
        self, fit: Fit, design: TrialDesign, reach: Reach, quantity: str, unit: float = 1.0
    ) -> None:
        self._fit, self._design, self._reach, self._unit = fit, design, reach, unit
        self._quantity = resolve(quantity, fit.family)
        # A cell is an area on one date.
        dates = int(design.date.max()) + 1
        self._cell, cells = pd.factorize(reach.area * dates + design.date, sort=True)
        self._area, self._date = np.divmod(cells, dates)
        self._sizes = np.bincount(self._cell, design.weights)[:, None]
        self._fair_sizes = self._sizes * reach.fair_dates[self._area, self._date, None]
        # (cell, treatment): how much each cell counts for each treatment.
        self._counts = self._fair_sizes * reach.grown[self._area]

    def _averager(self, codes: np.ndarray) -> Averager:
        frame, weights = self._fit.data.assign(**{_CODE: codes}), self._design.weights
        return Averager(self._fit, self._quantity, frame, [_CODE], "conditional", weights)

    def _as_grown(self, codes: np.ndarray) -> np.ndarray:
        """By group, with each plot under the treatment that it had."""
        averager = self._averager(codes)
        return self._unit * averager.sums(self._fit.data, averager.codes, averager.shares)()

    def _in_cells(self, *held_roles: str) -> np.ndarray:
        held = [frozenset(s.columns) for s in self._design.strata if s.role in held_roles]
        return self._unit * self._averager(self._cell).at_each(self._design.treatments, held)

    @cached_property
    def own_plots(self) -> np.ndarray:
        """Each treatment in the plots that it really had."""
        return self._as_grown(self._design.treatment)

    @cached_property
    def _across_sites(self) -> np.ndarray:
        """By cell. How a treatment fared at one site is noise here, so it stays with the plot."""
        values = self._in_cells("noise", "site effect")
        if not (self._design.has_site_effects and self._quantity.follows_level):
            return values
        # That noise multiplies, so one sparse treatment's bad site would swell every mean. Scaling
        # each cell to its own fitted total undoes that, and leaves the ratios as they were.
        fitted = self._as_grown(self._cell)
        shares = np.zeros(self._counts.shape)
        np.add.at(shares, (self._cell, self._design.treatment), self._design.weights)
        placed = np.einsum("ct,ctd->cd", shares / self._sizes, values)
        return values * (fitted / np.maximum(placed, 1e-300))[:, None]

    @staticmethod
    def _average(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Over cells. A treatment that counts in none of them is NaN."""
        with np.errstate(invalid="ignore"):
            return np.einsum("ct,ctd->td", counts / counts.sum(axis=0), values)

    @cached_property
    def where_grown(self) -> np.ndarray:
        return self._average(self._across_sites, self._counts)

    @cached_property
    def everywhere(self) -> np.ndarray:
        """In all areas, whether it was grown there or not: only for putting treatments in order."""
        return self._average(
            self._across_sites, np.broadcast_to(self._fair_sizes, self._counts.shape)
        )

    def beside(self, control: int) -> np.ndarray:
        """The control, in the areas where each treatment was grown."""
        shares = self._counts / self._counts.sum(axis=0)
        return shares.T @ self._across_sites[:, control]

    def by_date(self) -> np.ndarray:
        on = (self._date == date for date in range(self._date.max() + 1))
        counts = self._sizes * self._reach.measured[self._area, self._date]
        return np.array([self._average(self._across_sites[own], counts[own]) for own in on])

    def by_area(self) -> np.ndarray:
        values = self._in_cells("noise")
        within = (self._area == area for area in range(self._area.max() + 1))
        return np.array([self._average(values[own], self._counts[own]) for own in within])
