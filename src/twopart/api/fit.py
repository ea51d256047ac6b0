"""Fits, estimates and checks. matplotlib is slow to import, so figures load it when asked for."""

import os
import textwrap
from html import escape
from typing import Any

import pandas as pd

from twopart.checking.checks import CheckData, check
from twopart.checking.loo import Loo, loo
from twopart.display.findings import fit_findings
from twopart.display.fits import fit_document
from twopart.errors import printable
from twopart.results import EstimateData, Fitted
from twopart.results.exporting import to_arviz
from twopart.results.saving import save
from twopart.results.summaries import brief
from twopart.tables.text import table_text


class Estimate(EstimateData):
    """Posterior draws of some quantities, with their table, ranks and contrasts."""

    def plot(self, ax: Any = None, **options: Any) -> Any:
        from twopart.plots import intervals

        return intervals(self, ax=ax, **options)


class Check(CheckData):
    """Predictive checks, each with a plain verdict."""

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        from twopart.plots import checks

        return checks(self, kind, ax=ax)


class Fit(Fitted):
    """Draws from a posterior, with the model and the rows behind them."""

    estimate_class = Estimate

    def check(
        self, by: Any = None, seed: int | None = None, *, space: Any = None, time: Any = None
    ) -> Check:
        """Predictive checks. `by` adds columns to check by; the model's own are always used.

        `space`, two columns, and `time` add places and times to look for correlation in.
        """
        return Check(**vars(check(self, by, seed, space, time)))

    def loo(self, refit: bool | int | str = True, n_jobs: int | None = None) -> Loo:
        """Leave-one-out cross-validation by PSIS, with exact refits where that is unreliable."""
        return loo(self, refit, n_jobs)

    def plot(self, kind: str = "parameters", *arguments: Any, **options: Any) -> Any:
        """A figure's axes. `twopart.plots.KINDS` lists the kinds."""
        from twopart.plots import plot_fit

        return plot_fit(self, kind, *arguments, **options)

    def report(self, path: Any, by: Any = None) -> None:
        """Write one self-contained HTML file."""
        fit_document(self, by, full=True).write(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        save(self, path)

    def to_arviz(self, log_likelihood: bool = True, posterior_predictive: bool = True) -> Any:
        return to_arviz(self, log_likelihood, posterior_predictive)

    def _sections(self) -> list[str | pd.DataFrame]:
        chains, draws = self.shape
        size = f"{self.n_rows:,} rows; {chains} chains of {draws:,} draws; seed {self.seed}"
        verdict = str(self.diagnostics) if self.record else "These are draws from the prior."
        found = fit_findings(self) if self.record else None
        return [
            f"{self.model.heading()}\n{size}",
            *(
                [textwrap.fill(each, 100) for each in (found.answer, *found.warnings)]
                if found
                else []
            ),
            brief(self.summary()),
            self.prior_table(),
            "\n".join(textwrap.fill(each, 100) for each in (*self.notes, verdict)),
        ]

    def __repr__(self) -> str:
        texts = (each if isinstance(each, str) else table_text(each) for each in self._sections())
        return printable("\n\n".join(texts))

    def _repr_html_(self) -> str:
        pieces = (
            f"<pre>{escape(each)}</pre>"
            if isinstance(each, str)
            else each.to_html(index=False, float_format="{:.4g}".format)
            for each in self._sections()
        )
        return printable("".join(pieces))
