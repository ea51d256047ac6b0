"""A trial's design as its table shows it: treatments, plots, and the levels of its noise."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from twopart.analyses.trials.columns import Columns, distinct
from twopart.errors import DataError, ModelError, choices
from twopart.results.estimate import row_name
from twopart.tables import combined_levels, label
from twopart.tables.labels import matching
from twopart.terms.times import times_in

_STRAY = 1.15  # rows over plots
_DATES_FOR_SERIES = 3


class Stratum(NamedTuple):
    """A level of the design at which outcomes vary at random."""

    columns: list[str]
    name: str
    # "noise" stays with a plot when it is given another treatment, and an "effect" is part of the
    # treatment. A "site effect" is noise across sites, and an effect at its own site.
    role: Literal["noise", "site effect", "effect"] = "noise"
    serial: bool = False  # whether it is AR(1) along its last column


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class TrialDesign:
    """A *treatment* here is a combination of the factors' levels that occurs."""

    def __init__(self, columns: Columns, frame: pd.DataFrame) -> None:
        self.columns, self.frame = columns, frame
        self.treatment, self.treatments = self.levels(columns.factors)
        self.names = [row_name(each) for each in self.treatments.itertuples(index=False)]
        self.block_columns = distinct(columns.site, columns.block)
        self.whole_plot_columns = distinct(self.block_columns, columns.whole_plot)
        self.plot_columns = distinct(self.block_columns, columns.factors, columns.plot)
        # With nothing to say which rows belong together, each is a plot.
        by_row = not (columns.block or columns.plot)
        self.plot = np.arange(len(frame)) if by_row else self.codes(self.plot_columns)
        self._by_row = by_row
        self.date = self.codes([columns.time] if columns.time else [])
        # A plot on one date, however many subsamples it has.
        self.visit = pd.factorize(self.plot * (self.date.max() + 1) + self.date)[0]
        self.notes: list[str] = []
        self._refuse_without_replication()
        self._refuse_shared_positions()

    def codes(self, columns: list[str]) -> np.ndarray:
        return combined_levels(self.frame, columns)[0]

    def levels(self, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
        """Each row's combination of these columns, and a table of the combinations."""
        codes, levels = combined_levels(self.frame, columns)
        return codes, pd.DataFrame(levels, columns=columns)

    def count(self, columns: list[str]) -> int:
        return int(self.codes(columns).max()) + 1

    @property
    def n_plots(self) -> int:
        return int(self.plot.max()) + 1

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each row in an average, so that every plot counts the same on each date."""
        return 1 / np.bincount(self.visit)[self.visit]

    def _refuse_without_replication(self) -> None:
        columns = self.columns
        if len(self.names) < 2:
            name = ", ".join(map(repr, columns.factors))
            raise ModelError(f"{name} has only one value, so there is nothing to compare.")
        if self.n_plots == len(self.names):
            repeats = (
                " Rows that repeat a treatment in a block were taken as subsamples of one plot. If "
                "they are separate plots, name the column of plots with plot= (--plot)."
            )
            raise DataError(
                "Each treatment has a single plot, so a treatment's effect cannot be told from its "
                f"plot's.{repeats if self.visit.max() + 1 < len(self.frame) else ''}"
            )
        if columns.whole_plot and self.count(self.whole_plot_columns) == self.count(
            columns.whole_plot
        ):
            name = " × ".join(columns.whole_plot)
            raise DataError(
                f"Each level of {name} was applied to a single whole plot, so its effect cannot be "
                "told from that plot's. Compare the other treatments within one level at a time."
            )

    def _refuse_shared_positions(self) -> None:
        own = self.columns
        if not own.position:
            return
        place = self.codes(distinct(own.site, own.position))
        plots = pd.Series(self.plot).groupby(place).transform("nunique").to_numpy()
        if (plots > 1).any():
            where = self.frame.iloc[int((plots > 1).argmax())]
            said = " and ".join(f"{name} {label(where[name])}" for name in own.position)
            raise DataError(
                f"Several plots lie at {said}. Number rows and columns across the whole field, "
                "and not within each block. For separate fields, give site= (--site)."
            )

    def _serial_stratum(self) -> list[Stratum]:
        """A plot's dates are the more alike, the nearer they are."""
        time = self.columns.time
        if (
            not time
            or self.date.max() + 1 < _DATES_FOR_SERIES
            or self.visit.max() == self.plot.max()
        ):
            return []
        try:
            times_in(time, self.frame[time])
        except DataError:
            self.notes.append(
                f"The values of {time} do not say how far apart they are, so a plot's are taken as "
                "equally alike. With numbers, or dates like 2024-05-28, near ones may be more so."
            )
            return []
        name = "plots × date, with first-order autoregression"
        return [Stratum([*self.plot_columns, time], name, serial=True)]

    @cached_property
    def _has_stray_subsamples(self) -> bool:
        """Too few to measure their scatter by, or to make any treatment look better replicated."""
        rows, plots = np.bincount(self.treatment), np.bincount(self.treatment, self.weights)
        return not self.date.any() and bool((rows <= _STRAY * plots).all())

    def _candidates(self) -> list[Stratum]:
        own, site, factors = self.columns, self.columns.site, self.columns.factors
        places = [Stratum(self.block_columns, "blocks")] if own.block else []
        if own.replicate_effects:
            places.append(Stratum(distinct(site, own.block[:1]), "replicates"))
        if site:
            places.insert(0, Stratum(site, "sites"))
            # Each factor's main effect has to be judged against its own variation among sites.
            for varying in [*([name] for name in factors if len(factors) > 1), factors]:
                name = f"{' × '.join(varying)} × site"
                places.append(Stratum(distinct(site, varying), name, "site effect"))
        if own.whole_plot:
            places.append(Stratum(self.whole_plot_columns, "whole plots"))
        if not (self._by_row or self._has_stray_subsamples):
            places.append(Stratum(self.plot_columns, "plots"))
        if not own.time:
            return places
        dated = [Stratum([*s.columns, own.time], f"{s.name} × date", s.role) for s in places]
        course = Stratum([*factors, own.time], f"{' × '.join(factors)} × date", "effect")
        return [*places, course, *dated]

    @cached_property
    def strata(self) -> list[Stratum]:
        """Less any that splits the rows as another does, or a fixed term, or into single rows."""

        def split(codes: np.ndarray) -> bytes:
            return pd.factorize(codes)[0].tobytes()

        rows = np.arange(len(self.frame))
        taken, kept = {split(each) for each in (0 * rows, rows, self.treatment, self.date)}, []
        for stratum in self._candidates():
            if (own := split(self.codes(stratum.columns))) not in taken:
                taken.add(own)
                kept.append(stratum)
        return kept + self._serial_stratum()

    @property
    def has_site_effects(self) -> bool:
        return any(stratum.role == "site effect" for stratum in self.strata)

    def find_control(self, wanted: Any) -> int:
        """By all its levels, or by one that no other treatment has."""
        name = row_name(wanted)
        found = matching(self.names, name)
        for _, levels in self.treatments.items() if not isinstance(wanted, tuple | list) else ():
            found = found or [k for k, each in enumerate(levels) if each == wanted]
            found = found or matching(list(map(label, levels)), name)
        if len(found) == 1:
            return found[0]
        if found:
            raise ModelError(
                f"The control {name!r} could be any of {len(found)} treatments. Name all its "
                f"levels, as in {self.names[found[0]]!r}."
            )
        factors = ", ".join(map(repr, self.columns.factors))
        raise ModelError(
            f"The control {name!r} is not a value of {factors}. {choices(name, self.names, 40)}"
        )

    def summary(self) -> dict[str, int]:
        """How many there are of each thing that the design has."""
        own = self.columns
        counts = {
            "treatments": len(self.names),
            "sites": self.count(own.site) if own.site else 0,
            "blocks": self.count(self.block_columns) if own.block else 0,
            "whole_plots": self.count(self.whole_plot_columns) if own.whole_plot else 0,
            "plots": self.n_plots,
            "dates": int(self.date.max()) + 1 if own.time else 0,
            "rows": len(self.frame),
        }
        return {name: count for name, count in counts.items() if count}

    def describe(self) -> str:
        own, counts = self.columns, self.summary()
        said = f"{counted(counts['treatments'], 'treatment')} ({' × '.join(own.factors)}) on "
        said += counted(counts["plots"], "plot")
        if own.whole_plot:
            whole = counted(counts["whole_plots"], "whole plot")
            said += f", within {whole} of {' × '.join(own.whole_plot)},"
        said += f" in {counted(counts['blocks'], 'block')}" if own.block else " with no blocks"
        if own.site:
            said += f" at {counted(counts['sites'], 'site')} ({' × '.join(own.site)})"
        if own.time:
            said += f", measured on {counted(counts['dates'], 'date')} ({own.time})"
        said += "."
        subsamples = np.bincount(self.visit)
        if subsamples.max() > 1:
            most = "" if subsamples.min() == subsamples.max() else "up to "
            why = "" if own.plot else ": rows that repeat a treatment in a block are one plot"
            said += f" Each plot has {most}{subsamples.max()} subsamples{why}."
            if self._has_stray_subsamples:
                said += " So few plots have more than one that the model takes each row alone."
        if own.position:
            said += f" A spatial trend over {' and '.join(own.position)} is allowed for."
        if adjusted := [name for name in own.covariates if self.count([name]) > 1]:
            said += f" The treatments' figures are adjusted for {', '.join(adjusted)}."
        return said
