"""Which column plays which role in a trial, and reading them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from twopart.design import Specification, read_rows
from twopart.errors import DataError, ModelError, choices, listed, warn
from twopart.results.estimate import row_name
from twopart.tables import Source, combined_levels, complete_rows, label
from twopart.tables.dates import date_readings

NONE = "none"  # the level of a factor that does not apply, such as the dose of an untreated control


def distinct(*groups: Any) -> list[str]:
    """The names in these lists, each once, in order."""
    return list(dict.fromkeys(name for group in groups for name in group if name is not None))


def _in_order_of_time(values: pd.Series) -> pd.Series:
    """Text such as 28/05/2024 as ordered levels, with one spelling for each date.

    Where day and month could be either way round, the order is that of the shorter season.
    """
    texts = pd.Index(values.unique())
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if not (readings := date_readings(texts)):
        return values
    dates = readings[0]
    spelling = pd.Series(texts).groupby(dates).first()
    codes = spelling.index.get_indexer(dates)[texts.get_indexer(values)]
    return pd.Series(pd.Categorical.from_codes(codes, spelling.to_numpy(), True), values.index)


@dataclass(frozen=True)
class Columns:
    factors: list[str]
    block: list[str]  # the replicate comes first, if there is one
    replicate_effects: bool
    whole_plot: list[str]
    plot: list[str]
    site: list[str]
    time: str | None
    covariates: list[str]
    position: list[str]  # a plot's row and column in the field, or neither

    def __post_init__(self) -> None:
        if not self.factors:
            raise ModelError("Name the column of treatments, or one column for each factor.")
        others = [*self.factors, *self.covariates, *([self.time] if self.time else [])]
        for name in others:
            if others.count(name) > 1 or name in (*self.block, *self.site):
                raise ModelError(
                    f"{name!r} has two roles. The treatment, the block, the site, the time and "
                    "the covariates must be different columns."
                )
        for name in (name for name in self.whole_plot if name not in self.factors):
            raise ModelError(
                f"whole_plot names the treatment factors that were applied to whole plots, and "
                f"{name!r} is not a treatment. {choices(name, self.factors)}"
            )
        if self.replicate_effects and len(self.block) < 2:
            raise ModelError("Replicate effects need a replicate column, apart from the block.")
        if self.whole_plot and not self.block:
            raise ModelError(
                "A split plot needs block=, which tells its whole plots apart. If they were not in "
                "blocks, name the column of whole plots there."
            )
        if len(self.position) == 1:
            raise ModelError("A spatial trend needs both row= and column=, as different columns.")
        for name in (name for name in self.position if name in (*self.factors, self.time)):
            raise ModelError(f"{name!r} cannot be both a position and a treatment or the time.")
        if self.time and not (self.block or self.plot):
            raise ModelError(
                "Repeated dates need block= or plot=, to tell which rows are one plot."
            )

    @property
    def labels(self) -> list[str]:
        return distinct(self.factors, self.site, self.block, self.plot, [self.time], self.position)

    def read(self, source: Source, reader: Specification) -> tuple[pd.DataFrame, list[str]]:
        """The complete rows for the reader's outcome, and notes."""
        if set(reader.formulas.outcome_columns) & {*self.labels, *self.covariates}:
            raise ModelError("The outcome, the treatment and the block must be different columns.")
        frame, notes = read_rows(reader, source, extra=self.labels)
        frame, filled = self._with_levels_that_do_not_apply(frame)
        kept, dropped = complete_rows(frame)
        kept, uncounted = reader.outcome.counted_rows(kept)
        for name in (name for name in self.position if kept[name].dtype.kind not in "iuf"):
            raise DataError(
                f"{name} must hold numbers, to say how far apart plots are. It has "
                f"{listed(list(map(label, kept[name].unique())), 4)}."
            )
        if self.time:
            kept = kept.assign(**{self.time: _in_order_of_time(kept[self.time])})
        return kept, [*notes, *filled, *dropped, *uncounted, *self._lost(frame, kept)]

    def _lost(self, frame: pd.DataFrame, kept: pd.DataFrame) -> list[str]:
        """A note on any treatment whose rows were all dropped."""
        before, after = (
            combined_levels(f[self.factors].dropna(), self.factors)[1] for f in (frame, kept)
        )
        left = set(after)
        lost = [row_name(each) for each in before if each not in left]
        return [f"No complete row is left of {listed(lost, 6)}."] if lost else []

    def _with_levels_that_do_not_apply(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """A control outside a factorial is often typed with no dose. Those rows are not gaps.

        They are told from gaps by a level of another factor that never has one.
        """
        notes = []
        for name in self.factors:
            blank = frame[name].isna() | frame[name].isin(["-", "–", "—"])
            for other in (other for other in self.factors if other != name and blank.any()):
                never = blank.groupby(frame[other].to_numpy()).all()
                if (rows := frame[other].isin(never.index[never])).any():
                    texts = frame[name].astype(object).map(label, na_action="ignore")
                    frame = frame.assign(**{name: texts.mask(rows, NONE)})
                    levels = ", ".join(map(label, never.index[never]))
                    notes.append(f"{other} {levels} has no {name}, which is shown as {NONE!r}.")
                    blank &= ~rows
        for note in notes:
            warn(note)
        return frame, notes
