"""The rows that an experiment is worked out from, whatever its source: one for each unit."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.experiments import warehouse
from twopart.analyses.experiments.events import Events, read_labels
from twopart.analyses.experiments.roles import Roles
from twopart.analyses.experiments.scales import Scale, survey
from twopart.analyses.experiments.totals import MIXED, NAMELESS, capped, summed_by_unit, varies
from twopart.analyses.experiments.units import Units
from twopart.errors import DataError, listed, warn
from twopart.tables import ordered_levels
from twopart.tables.labels import MIDNIGHT
from twopart.tables.text import percent

MISSING = "(missing)"
_FEW_DAYS = 4
_FEW_VARY = 0.01  # of the units


@dataclass(frozen=True)
class Number:
    """A trait with an order. A stand-in's value may stray from its piece, so an anchor marks it."""

    values: np.ndarray
    anchors: np.ndarray
    scale: Scale


@dataclass(frozen=True)
class Rows:
    units: Units
    y: np.ndarray
    per: np.ndarray | None
    traits: pd.DataFrame  # as they are shown: categories, in which MISSING is a level, or numbers
    numbers: dict[str, Number]
    bounds: tuple[float, float]  # of any mean of y

    def take(self, kept: np.ndarray) -> "Rows":
        numbers = {
            name: Number(each.values[kept], each.anchors[kept], each.scale)
            for name, each in self.numbers.items()
        }
        per = None if self.per is None else self.per[kept]
        return Rows(
            self.units.take(kept), self.y[kept], per, self.traits.iloc[kept], numbers, self.bounds
        )

    def in_strata(self, stratum: np.ndarray) -> "Rows":
        return replace(self, units=replace(self.units, stratum=stratum))


def _time_unit(times: pd.Series) -> pd.Timedelta:
    """What they are shown and counted in."""
    short = times.max() - times.min() < pd.Timedelta(days=_FEW_DAYS) and times.dt.hour.any()
    return pd.Timedelta(hours=1) if short else pd.Timedelta(days=1)


def _category(values: pd.Series) -> pd.Categorical:
    levels: list[Any]
    if values.dtype.kind == "M":
        codes, times = pd.factorize(values.dt.floor(_time_unit(values)), sort=True)
        levels = [str(each).removesuffix(MIDNIGHT) for each in times]
    else:
        known = values.notna().to_numpy()
        codes = np.full(len(values), -1)
        codes[known], levels = ordered_levels(values[known])
        if values.dtype.kind == "f" and all(each.is_integer() for each in levels):
            levels = list(map(int, levels))
    if (codes < 0).any():
        levels = levels if MISSING in levels else [*levels, MISSING]
        codes = np.where(codes < 0, levels.index(MISSING), codes)
    return pd.Categorical.from_codes(codes, levels)


def _as_number(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp(0)) / _time_unit(values)
    return values.to_numpy(float)


class Collected:
    """Units as they come from the engine: a row for each in memory, and cells from a warehouse."""

    def __init__(self, events: Events, roles: Roles) -> None:
        self.roles, self.survey = roles, survey(events, roles)
        events = summed_by_unit(events) if roles.unit else events
        self.events = events if roles.cap is None else capped(events, roles.cap)
        self._dropped: list[str] = []
        self._collect(())
        for note in self._dropped:
            warn(note)

    def cut_finely(self, name: str) -> None:
        """Before a number serves as strata. A warehouse's cells may be too coarse for that."""
        scale = self.survey.scales.get(name)
        if self.events.in_warehouse and scale and not scale.listed:
            self._collect([*self._stepped, name])

    def _collect(self, stepped: Collection[str]) -> None:
        events, self._stepped = self.events, stepped
        self.notes, self.warnings = list(events.notes), list(events.warnings)
        table = (
            warehouse.cells_of(events, self.survey, stepped)
            if events.in_warehouse
            else events.frame.to_native()
        )
        table = self._with_known_ids(table)
        self.notes += self._dropped
        self.table = self._without_mixed_units(table)
        labels = {n: events.decoded(n, self.table[plain]) for n, plain in events.labels.items()}
        self._values = labels | {name: self.table[plain] for name, plain in events.numbers.items()}
        if self.roles.unit:
            self._check_that_traits_are_constant()
        vars(self).pop("rows", None)
        vars(self).pop("traits", None)

    def _with_known_ids(self, cells: pd.DataFrame) -> pd.DataFrame:
        known = cells["arm"] != NAMELESS
        if self.events.in_warehouse and (cluster := self.roles.cluster):
            codes = pd.factorize(read_labels(cluster, cells["cluster"]))[0]
            cells, known = cells.assign(cluster=codes), known & (codes >= 0)
        if not known.any():
            raise DataError("The table has no complete rows.")
        if lost := cells["w"][~known].sum():
            total = "" if self.roles.unit else f" of {cells['w'].sum():,.0f}"
            self._dropped = [f"{lost:,.0f}{total} rows dropped for missing values."]
        return cells if known.all() else cells[known]

    def _without_mixed_units(self, table: pd.DataFrame) -> pd.DataFrame:
        mixed, unit = table["arm"] == MIXED, self.roles.unit
        count, total = table["w"][mixed].sum(), table["w"].sum()
        if count > total / 2:
            raise DataError(
                f"{count:,.0f} of {total:,.0f} values of {unit!r} are in more than one arm, so "
                f"{unit} is not what was assigned. If rows were assigned, give it as cluster=."
            )
        if count:
            self.warnings.append(
                f"{count:,.0f} of {total:,.0f} values of {unit} ({percent(count / total)}) were "
                "seen in more than one arm, and were left out. Those tend to be the most active, "
                "so find out why assignment did not hold."
            )
        return (table[~mixed] if count else table).reset_index(drop=True)

    def _check_that_traits_are_constant(self) -> None:
        """The treatment may change a unit's events, and with them any value picked from those."""
        events, unit = self.events, self.roles.unit
        named = events.numbers | events.labels
        named |= {self.roles.cluster: "cluster"} if self.roles.cluster else {}
        for name, plain in named.items():
            if not (count := self.table[varies(plain)].sum()):
                continue
            said = f"{name} varies within {count:,.0f} values of {unit}"
            if name in self._values and self._values[name].dtype.kind == "M":
                self.notes.append(f"{said}; each has its earliest.")
            elif count <= _FEW_VARY * self.table["w"].sum():
                self.notes.append(f"{said}; each has its least.")
            else:
                raise DataError(
                    f"{said}. Give each {unit} the value that it had when it was assigned, such "
                    "as its first day or its first device, in all of its rows."
                )

    def _has_order(self, name: str) -> bool:
        if name in self.events.numbers:
            return True
        values = self._values[name]
        # A warehouse may hold numbers as text, which the reader has turned back.
        as_text = values.dtype.kind in "iuf" and name in self.events.may_be_numbers
        return (values.dtype.kind == "M" or as_text) and bool(values.notna().any())

    @cached_property
    def traits(self) -> pd.DataFrame:
        """For each row of the table."""
        columns = {}
        for name in self.roles.traits:
            values = self._values[name]
            number = self._has_order(name) and values.dtype.kind != "M"
            columns[name] = values.to_numpy(float) if number else _category(values)
        return pd.DataFrame(columns, self.table.index)

    def gap_notes(self) -> list[str]:
        counts = {name: self.table["w"] @ values.isna() for name, values in self._values.items()}
        if not (named := [f"{name} ({count:,.0f})" for name, count in counts.items() if count]):
            return []
        return [f"Units with a missing value were kept, as a level of their own: {listed(named)}."]

    @property
    def has_negatives(self) -> bool:
        if self.events.in_warehouse:
            return bool((self.table["kind"] == warehouse.NEGATIVE).any())
        return bool((self.table["y"] < 0).any())

    def _bounds(self) -> tuple[float, float]:
        if self.has_negatives:
            return -np.inf, np.inf
        if self.events.in_warehouse:
            above_one = (self.table["kind"] == warehouse.AMOUNTS) | (self.table["kind"] > 1)
        else:
            above_one = self.table["y"] > 1
        # Small amounts are no proportion, but an outcome that piles up at 1 is.
        ones = self.table["kind" if self.events.in_warehouse else "y"] == 1
        return 0.0, 1.0 if ones.any() and not above_one.any() else np.inf

    @cached_property
    def rows(self) -> Rows:
        table, events = self.table, self.events
        owners, weights, values = np.arange(len(table)), table["w"].to_numpy(float), table
        if events.in_warehouse:
            owners, weights, values = warehouse.stand_ins(table, events, self.survey)
        numbers = {}
        for name in filter(self._has_order, self.roles.traits):
            anchors, plain = _as_number(self._values[name])[owners], events.numbers.get(name)
            own = values[plain].to_numpy(float) if plain in values else anchors
            scale = self.survey.scales[name] if plain else Scale.of_listed(anchors)
            numbers[name] = Number(own, anchors, scale)
        cluster = pd.factorize(table["cluster"])[0][owners] if self.roles.cluster else None
        units = Units(
            len(events.arms),
            table["arm"].to_numpy(int)[owners],
            weights,
            cluster,
            np.zeros(len(owners), int),
        )
        per = values["per"].to_numpy(float) if self.roles.per else None
        y = values["y"].to_numpy(float)
        return Rows(units, y, per, self.traits.iloc[owners], numbers, self._bounds())
