"""Which column plays which role in a trial, and reading them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from twopart.design import Specification, read_rows
from twopart.errors import ModelError, choices, warn
from twopart.formulas import quote
from twopart.tables import Source, complete_rows, label

NONE = "none"  # the level of a factor that does not apply, such as the dose of an untreated control


def distinct(*groups: Any) -> list[str]:
    """The names in these lists, each once, in order."""
    return list(dict.fromkeys(name for group in groups for name in group if name is not None))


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
        if self.time and not (self.block or self.plot):
            raise ModelError(
                "Repeated dates need block= or plot=, to tell which rows are one plot."
            )

    @property
    def labels(self) -> list[str]:
        return distinct(self.factors, self.site, self.block, self.plot, [self.time])

    def read(
        self, source: Source, outcome: str, options: dict[str, Any]
    ) -> tuple[pd.DataFrame, list[str]]:
        """The complete rows for one outcome, and notes. `options` are those of its model."""
        family = "binomial" if options.get("trials") else "tweedie"  # any that takes these options
        terms = " + ".join(["1", *map(quote, self.covariates)])
        reader = Specification(f"{outcome} ~ {terms}", family=family, **options)
        if set(reader.formulas.outcome_columns) & {*self.labels, *self.covariates}:
            raise ModelError("The outcome, the treatment and the block must be different columns.")
        frame, notes = read_rows(reader, source, extra=self.labels)
        frame, filled = self._with_levels_that_do_not_apply(frame)
        frame, dropped = complete_rows(frame)
        frame, uncounted = reader.outcome.counted_rows(frame)
        return frame, [*notes, *filled, *dropped, *uncounted]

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
