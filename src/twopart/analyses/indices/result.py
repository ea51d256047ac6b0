"""What a survey found, and its document."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twopart.analyses.reported import Reported
from twopart.api import Estimate, Fit
from twopart.display.document import Document
from twopart.display.findings import FitFindings, fit_findings
from twopart.display.fits import (
    check_section,
    describe_fit,
    key_columns,
    methods_section,
    model_section,
    plotted,
    terms_section,
)
from twopart.errors import ModelError, choices
from twopart.limits import PANELS
from twopart.results.estimate import summarise
from twopart.tables import Source, combined_levels, label
from twopart.tables.text import number, percent, probability, with_interval

_FIGURES = {"map": "predictions", "uncertainty": "uncertainty"}


@dataclass(frozen=True, repr=False)
class Index(Reported):
    """`total` has a row for each time, and `by_region` for each time and region."""

    fit: Fit
    grid: Source
    time: list[str]  # its column, if there is one
    total: Estimate
    by_region: Estimate | None
    cells: int
    area: float  # of them all
    notes: tuple[str, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The totals, with their errors on the log scale, beside the raw samples."""
        fit, exposure = self.fit, self.fit.model.outcome.exposure
        effort = fit.data[exposure].to_numpy(float) if exposure else 1.0
        rows = pd.DataFrame({"y": fit.y, "effort": effort, "zero": fit.y == 0})
        codes, times = combined_levels(fit.data, self.time)
        by_time = rows.groupby(codes)
        sums = by_time.sum()
        raw = pd.DataFrame(times, columns=self.time).assign(
            samples=by_time.size(),
            zeros=sums["zero"],
            unadjusted=self.area * sums["y"] / sums["effort"],
        )
        found = self.total.table.assign(log_sd=np.log(self.total.values).std(axis=1))
        return found.merge(raw, on=self.time) if self.time else found.join(raw)

    def _change(self, since: int) -> str:
        ratios = self.total.values[-1] / self.total.values[since]
        middle, _, _, lower, upper = summarise(ratios[None])[0]
        side = "higher" if middle > 1 else "lower"
        chance = probability(np.mean((ratios > 1) == (middle > 1)))
        return (
            f"{number(middle, 2)} times that of {label(self.total.keys.iloc[since, 0])} "
            f"({number(lower, 2)} to {number(upper, 2)}; the probability that it is {side} is "
            f"{chance})"
        )

    @cached_property
    def answer(self) -> str:
        count, last = len(self.total), with_interval(self.total.table)[-1]
        when = f" in {self.time[0]} {label(self.total.keys.iloc[-1, 0])}" if self.time else ""
        said = f"The total of {self.fit.outcome}{when} is {last}, with its 95% interval."
        earlier = [self._change(k) for k in dict.fromkeys([count - 2, 0]) if count > 1]
        return said + (f" That is {', and '.join(earlier)}." if earlier else "")

    @cached_property
    def _findings(self) -> FitFindings:
        return fit_findings(self.fit)

    @property
    def warnings(self) -> list[str]:
        return self._findings.warnings

    def _figure(self, kind: str, ax: Any = None) -> Any:
        if kind == "index":
            return plotted("over_time", self.total, ax)
        return plotted(_FIGURES[kind], self.fit, self.grid, self.time, ax=ax)

    def plot(self, kind: str = "index", ax: Any = None) -> Any:
        """`kind` is "index", "map" or "uncertainty". `.fit.plot` has the smooths and the fields."""
        if kind not in (known := ["index", *_FIGURES]):
            raise ModelError(f"There is no figure {kind!r}. {choices(kind, known)}")
        return self._figure(kind, ax)()

    def _totals_section(self, document: Document) -> None:
        table = self.table
        columns = {
            "samples": table["samples"],
            "zeros": list(map(percent, table["zeros"] / table["samples"])),
            "unadjusted": list(map(number, table["unadjusted"])),
            "total": with_interval(table),
            "sd of log": table["log_sd"].map("{:.3f}".format),
        }
        caption = (
            f"Area × mean, summed over {self.cells:,} cells with an area of {number(self.area)}: "
            "posterior median (95% interval). Unadjusted is that area × the samples' own mean, "
            "which takes no account of where they were"
        )
        document.figure("The total, with 95% intervals.", self._figure("index"))
        document.table(caption, table[self.time].astype(object).map(label).assign(**columns))
        if self.by_region:
            document.results["by_region"] = own = self.by_region.table
            document.figure("Each region's total.", plotted("over_time", self.by_region))
            document.table(
                "By region", key_columns(self.by_region).assign(total=with_interval(own))
            )

    def document(self, full: bool = False) -> Document:
        fit, document = self.fit, Document(f"Index of {self.fit.outcome}")
        describe_fit(document, fit)
        document.inputs += self.grid.paths
        document.results |= {
            "answer": self.answer,
            "index": self.table,
            "cells": self.cells,
            "area": self.area,
            "warnings": self.warnings,
            "notes": self.notes,
        }
        document.say(self.answer, kind="answer")
        document.say(*self.warnings, kind="warning")
        document.say(*self.notes)
        self._totals_section(document)
        if not full:
            model_section(document, fit)
            document.say(f"{fit.diagnostics} Seed {fit.seed}.")
            return document
        document.heading("Maps and curves")
        if len(self.total) <= PANELS:
            document.figure("The posterior median of the mean in each cell.", self._figure("map"))
            document.figure("The uncertainty of that mean.", self._figure("uncertainty"))
        terms_section(document, fit)
        check_section(document, fit, self._findings.checked)
        model_section(document, fit)
        methods_section(document, fit, "Totals are sums of area × mean over the grid's cells.")
        return document
