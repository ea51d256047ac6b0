"""A table in memory, in a file or in a warehouse, as one kind of frame with plain names.

Its columns are y, arm (a code, with 0 for the control) and w (a frequency); per, unit and cluster
if there are any; and t0, t1 and so on for the traits. Rows that lack one of the first six are
dropped, but a warehouse's blank ids are left for later steps, which read them anyway. A missing
trait drops nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import special

from twopart.analyses.experiments.arms import MISMATCH, order_arms
from twopart.analyses.experiments.covariates import (
    Covariate,
    as_dates,
    may_be_expression,
    time_step,
)
from twopart.analyses.experiments.roles import Roles
from twopart.design.outcomes import positive_weights, refuse_fractions
from twopart.errors import DataError, listed, warn
from twopart.formulas.expressions import column
from twopart.tables import Source, complete_rows, label, row_label
from twopart.tables.blanks import ask_about_blanks, zeros_note
from twopart.tables.frames import in_memory, narwhals_frame, selected
from twopart.tables.labels import find_columns
from twopart.tables.text import percent

_MANY_LOST = 0.05
SURVEYS = "For a survey's weights, fit a tp.Model with survey_weights=."


@dataclass(frozen=True)
class Events:
    frame: Any  # a lazy frame of narwhals
    outcome: str
    arms: list[Any]  # the control first
    numbers: dict[str, str]  # the frame's name for each trait that is a number
    labels: dict[str, str]  # and for each other trait
    decoded: Callable[[str, pd.Series], pd.Series]  # a label's name and codes, to its values
    in_warehouse: bool
    notes: list[str]
    warnings: list[str]
    may_be_numbers: tuple[str, ...] = ()  # of the labels: nobody said that these are categories

    def with_frame(self, frame: Any, *notes: str) -> "Events":
        return replace(self, frame=frame, notes=[*self.notes, *notes])


def _loss_warnings(arm: pd.Series, lost: np.ndarray, rows: Any = 1.0) -> list[str]:
    """Rows that are dropped after assignment can bias an effect. Each entry is that many `rows`."""
    by_arm = (
        pd.DataFrame({"lost": lost * rows, "all": rows}, arm.index)
        .groupby(arm, observed=True)
        .sum()
    )
    share = by_arm["lost"].sum() / max(by_arm["all"].sum(), 1)
    if not 0 < share < 1:
        return []
    statistic = (
        ((by_arm["lost"] - share * by_arm["all"]) ** 2 / by_arm["all"]).sum() / share / (1 - share)
    )
    if share < _MANY_LOST and not special.chdtrc(len(by_arm) - 1, statistic) < MISMATCH:
        return []
    shares = (by_arm["lost"] / by_arm["all"]).rename(label).sort_index()
    said = listed([f"{percent(each)} in {name}" for name, each in shares.items()], 6)
    return [
        f"Rows were dropped for missing values: {said}. The effects are for the rows that are "
        "left, and are biased if the arm bears on which those are. If a blank outcome means that "
        'there was none, give blanks="zero".'
    ]


def open_table(source: Source, roles: Roles) -> "_InMemory | _InWarehouse":
    """It is read once, and gives the `events` of each outcome."""
    if not (source.is_file or isinstance(source.data, pd.DataFrame | dict | list)):
        frame = narwhals_frame(source.data)
        if isinstance(frame, nw.LazyFrame):
            return _InWarehouse(frame, roles, source.blanks)
    return _InMemory(source, roles)


class _Table:
    def __init__(self, roles: Roles, header: list[str]) -> None:
        self.roles = roles
        self.traits = {name: Covariate.named(name, header) for name in roles.covariates}
        self.traits |= {name: Covariate(column(name), True) for name in (*roles.strata, *roles.by)}
        self.alias = {name: f"t{k}" for k, name in enumerate(self.traits)}
        for name, trait in self.traits.items():
            if set(trait.inputs) & {*roles.outcomes, roles.treatment}:
                raise DataError(f"The covariate {name} cannot use the outcome or the treatment.")

    @cached_property
    def wanted(self) -> dict[str, str]:
        """Each column to be read, and its role for the reader."""
        roles, wanted = self.roles, dict[str, str]()
        for trait in self.traits.values():
            wanted |= trait.inputs
        wanted |= dict.fromkeys(filter(None, [roles.treatment, roles.unit, roles.cluster]), "label")
        numbers = [*roles.outcomes, *filter(None, [roles.per, roles.weights])]
        return wanted | dict.fromkeys(numbers, "number")

    def needed(self, outcome: str) -> dict[str, str]:
        """The columns that every row must have, by their plain names."""
        roles = self.roles
        names = {"y": outcome, "arm": roles.treatment, "w": roles.weights, "per": roles.per}
        names |= {"unit": roles.unit, "cluster": roles.cluster}
        return {plain: name for plain, name in names.items() if name is not None}

    def split(self, is_number: Callable[[str], bool]) -> tuple[dict[str, str], dict[str, str]]:
        """The plain names of the numbers, and those of the labels."""
        numbers = {
            name: plain
            for name, plain in self.alias.items()
            if is_number(name) and not self.traits[name].is_category
        }
        labels = {name: plain for name, plain in self.alias.items() if name not in numbers}
        return numbers, labels


def _arm_codes(values: pd.Series, control: Any) -> tuple[np.ndarray, list[Any]]:
    """−1 where there is no arm."""
    codes, known = np.full(len(values), -1), values.notna().to_numpy()
    if not known.any():
        raise DataError("The table has no complete rows.")
    codes[known], arms = order_arms(values[known], control)
    return codes, arms


def _with_dates(values: pd.Series) -> pd.Series:
    return values if (dates := as_dates(values)) is None else dates


class _InMemory(_Table):
    def __init__(self, source: Source, roles: Roles) -> None:
        unclear = any(map(may_be_expression, roles.covariates))
        super().__init__(roles, source.column_names() if unclear else [])
        self._frame, self._notes = source.read(
            self.wanted, roles=self.wanted, outcomes=roles.outcomes
        )
        rows = self._frame.reset_index(drop=True)
        values = {name: _with_dates(trait.evaluated(rows)) for name, trait in self.traits.items()}
        self._numbers, self._labels = self.split(lambda name: values[name].dtype.kind in "biuf")
        self._columns = {
            plain: values[name].to_numpy(float) for name, plain in self._numbers.items()
        }
        self._levels: dict[str, pd.Series] = {}
        for name, plain in self._labels.items():
            codes, levels = pd.factorize(values[name], sort=values[name].dtype.kind == "M")
            self._columns[plain] = np.where(codes < 0, np.nan, codes)
            self._levels[name] = pd.Series(levels)

    def _decoded(self, name: str, codes: pd.Series) -> pd.Series:
        return self._levels[name].reindex(codes.fillna(-1).astype(int)).set_axis(codes.index)

    def events(self, outcome: str, control: Any) -> Events:
        needed = self.needed(outcome)
        # A unit's arm need only be in one of its rows.
        required = [name for plain, name in needed.items() if plain != "arm" or not self.roles.unit]
        whole, treatment = self._frame[list(dict.fromkeys(required))], self.roles.treatment
        rows, dropped = complete_rows(whole)
        kept = whole.notna().all(axis=1).to_numpy()
        warnings = _loss_warnings(self._frame[treatment], ~kept) if dropped and treatment else []
        if weights := self.roles.weights:
            rows, kept = positive_weights(rows, weights), kept & (whole[weights] > 0).to_numpy()
            refuse_fractions(rows, weights, SURVEYS)
        if (endless := ~np.isfinite(rows[outcome].to_numpy(float))).any():
            place = row_label(rows, int(endless.argmax()))
            raise DataError(f"The outcome {outcome!r} is infinite in {place}. Mend that value.")
        columns: dict[str, Any] = {"arm": 0, "w": 1.0}
        columns |= {plain: values[kept] for plain, values in self._columns.items()}
        arms = [None]
        for plain, name in needed.items():
            if plain == "arm":
                columns[plain], arms = _arm_codes(self._frame[name][kept], control)
            elif plain in ("unit", "cluster"):
                columns[plain] = pd.factorize(rows[name])[0]
            else:
                columns[plain] = rows[name].to_numpy(float)
        frame = nw.from_native(pd.DataFrame(columns)).lazy()
        notes = self._notes + dropped
        return Events(
            frame, outcome, arms, self._numbers, self._labels, self._decoded, False, notes, warnings
        )


def read_labels(name: str, cells: pd.Series, role: str = "label") -> pd.Series:
    """Labels from an engine, as the reader takes them. Only it knows which mean "missing"."""
    table = Source.of_rows(cells.to_frame(name)).read([name], roles={name: role})[0]
    return table[name]


class _InWarehouse(_Table):
    def __init__(self, frame: Any, roles: Roles, blanks: str | None) -> None:
        header = frame.collect_schema().names()
        super().__init__(roles, header)
        frame = selected(frame, find_columns(header, self.wanted, ()))
        self._blanks, schema = blanks, frame.collect_schema()
        self._inputs = dict(zip(self.wanted, schema.names(), strict=True))
        for name, own in self._inputs.items():
            if self.wanted[name] == "number" and not _is_number(schema[own]):
                raise DataError(f"Column {name!r} must hold numbers. Cast it in the lazy frame.")
        floats = [name for name, kind in schema.items() if kind.is_float()]
        frame = _with(frame, {n: nw.when(~nw.col(n).is_nan()).then(nw.col(n)) for n in floats})
        made = {
            self.alias[name]: each.in_engine(self._inputs) for name, each in self.traits.items()
        }
        frame = _with(frame, made)
        schema = frame.collect_schema()
        self._numbers, self._labels = self.split(lambda name: _is_number(schema[self.alias[name]]))
        tidied = {plain: nw.col(plain).cast(nw.Float64) for plain in self._numbers.values()}
        for plain in self._labels.values():
            if schema[plain] == nw.Duration:
                raise DataError(
                    "Turn each duration into a number, such as days, in the lazy frame."
                )
            if schema[plain] == nw.Datetime:
                tidied[plain] = _rounded_times(frame, plain)
            elif schema[plain] in (nw.Categorical, nw.Enum) and roles.unit:
                tidied[plain] = nw.col(plain).cast(nw.String)  # a unit takes its least label
        self._frame = _with(frame, tidied)

    def _decoded(self, name: str, cells: pd.Series) -> pd.Series:
        role = "label" if self.traits[name].is_category else "either"
        return _with_dates(read_labels(name, cells, role))

    def _with_plain_names(self, outcome: str) -> Any:
        columns = {}
        for plain, name in self.needed(outcome).items():
            own = columns[plain] = nw.col(self._inputs[name])
            if plain in ("y", "w", "per"):
                columns[plain] = own.cast(nw.Float64)
        frame = self._frame.select(*self.alias.values(), **columns)
        constants = {"arm": nw.lit(0), "w": nw.lit(1.0)}
        return _with(frame, {k: each for k, each in constants.items() if k not in columns})

    def events(self, outcome: str, control: Any) -> Events:
        frame, notes = self._with_plain_names(outcome), []
        others = [plain for plain in self.needed(outcome) if plain not in ("y", "unit", "arm")]
        tally = _tally(frame, others)
        total, blank = tally["rows"].sum(), tally["rows"][tally["blank"]].sum()
        if blank and self._blanks == "zero":
            frame, notes = (
                frame.with_columns(nw.col("y").fill_null(0)),
                [zeros_note(outcome, blank)],
            )
            tally["blank"] = False
        elif self._blanks is None:
            ask_about_blanks(outcome, blank, tally["rows"][tally["zero"]].sum(), total)
        lost = (tally["blank"] | tally["gap"]).to_numpy()
        frame, arms, warnings = frame.drop_nulls(["y", *others]), [None], []
        if lost.all():
            raise DataError("The table has no complete rows.")
        if self.roles.treatment:
            values = read_labels(self.roles.treatment, tally["arm"])
            warnings = _loss_warnings(values, lost, tally["rows"].to_numpy(float))
            codes, arms = _arm_codes(values[~lost], control)
            frame = _with_arm_codes(frame, tally["arm"][~lost][codes >= 0], codes[codes >= 0])
            if not self.roles.unit:  # a unit's arm need only be in one of its rows
                frame, lost = frame.filter(nw.col("arm") >= 0), lost | values.isna().to_numpy()
        tally = tally[~lost]
        if dropped := total - tally["rows"].sum():
            notes.append(f"{dropped:,.0f} of {total:,.0f} rows dropped for missing values.")
        for note in notes:
            warn(note)
        frame = frame.filter(nw.col("w") != 0) if self.roles.weights else frame
        unsaid = tuple(name for name in self._labels if not self.traits[name].is_category)
        return Events(
            frame,
            outcome,
            arms,
            self._numbers,
            self._labels,
            self._decoded,
            True,
            notes,
            warnings,
            unsaid,
        )


def _with(frame: Any, columns: dict[str, nw.Expr]) -> Any:
    """A lazy frame refuses to add no columns."""
    return frame.with_columns(**columns) if columns else frame


def _is_number(kind: Any) -> bool:
    return kind.is_numeric() or kind == nw.Boolean


def _rounded_times(frame: Any, name: str) -> nw.Expr:
    own = nw.col(name)
    first, last = in_memory(frame.select(first=own.min(), last=own.max())).iloc[0]
    return own.dt.truncate(f"1{time_step(first, last).lower()}")


def _tally(frame: Any, others: list[str]) -> pd.DataFrame:
    """The number of rows of each arm whose outcome is blank or zero, or that have another gap."""
    y, gap = nw.col("y"), nw.col("y").is_null() & ~nw.col("y").is_null()
    for name in others:
        gap = gap | nw.col(name).is_null()
    flags = {"blank": y.is_null(), "zero": ~y.is_null() & (y == 0), "gap": gap}
    grouped = frame.select("arm", **flags).group_by("arm", *flags)
    return in_memory(grouped.agg(rows=nw.len())).astype(dict.fromkeys(flags, bool))


def _with_arm_codes(frame: Any, cells: pd.Series, codes: np.ndarray) -> Any:
    """−1 where the label is no arm."""
    own = nw.col("arm")
    if frame.collect_schema()["arm"] in (nw.Categorical, nw.Enum):
        own = own.cast(nw.String)
    pairs = set(zip(cells.tolist(), codes.tolist(), strict=True))
    # Not sum_horizontal, which in Dask mixes up the rows of partitions that share an index.
    numbered = reduce(
        add,
        ((~own.is_null() & (own == cell)).cast(nw.Int32) * (k + 1) for cell, k in sorted(pairs)),
    )
    return frame.with_columns(arm=numbered - 1)
