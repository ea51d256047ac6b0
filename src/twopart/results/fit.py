"""A fitted model, and all that can be asked of it."""

import copy
import os
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.design import Design
from twopart.design.design import refuse_gaps
from twopart.design.matrices import Matrices
from twopart.errors import DataError, ModelError, checked_seed, choices
from twopart.posterior.draws import Draws, SamplerRecord
from twopart.results.averages import Averager, as_list
from twopart.results.diagnostics import Diagnostics
from twopart.results.estimate import COLUMNS, Estimate, flagged, summarise
from twopart.results.predictor import Predictor
from twopart.results.quantities import Quantity, resolve
from twopart.sampling.mixing import tail_ess
from twopart.tables import read_table
from twopart.tables.text import table_text


class Fit:
    """Draws from a posterior, with the model and the rows behind them.

    Draws from a prior, or one draw of known values, make a fit with no `record` of sampling.
    """

    def __init__(
        self,
        model: Any,
        design: Design,
        data: pd.DataFrame,
        sample: Draws,
        priors: dict[str, str],
        seed: int,
        notes: tuple[str, ...] = (),
        record: SamplerRecord | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self.model, self.design, self.data, self.sample = model, design, data, sample
        self.priors, self.seed, self.notes, self.record = priors, seed, notes, record
        self.family, self.outcome = model.family, design.formulas.outcome.text
        self.n_rows, self.shape = len(data), sample.values.shape[1:]
        self._diagnostics = diagnostics
        self.source: Any = None

    def remember_source(self, source: Any, sheet: str | int | None = None) -> None:
        """Kept for averages and checks by a column that the model does not use."""
        if isinstance(source, str | os.PathLike):
            source = Path(source).expanduser().resolve()
        self.source = source.copy(deep=False) if isinstance(source, pd.DataFrame) else source
        self._sheet = sheet

    @property
    def diagnostics(self) -> Diagnostics:
        if self._diagnostics is None:
            raise ModelError("These draws are independent ones from the prior, and need no check.")
        return self._diagnostics

    @property
    def warning(self) -> str | None:
        """What every table and report must say, if the fit cannot be trusted."""
        return (
            None if self.record is None or self.diagnostics.ok else f"Warning: {self.diagnostics}"
        )

    @cached_property
    def y(self) -> np.ndarray:
        return self.design.outcome(self.data)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.design.weights(self.data)

    @cached_property
    def matrices(self) -> Matrices:
        return self.design.matrices(self.data)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.sample.names

    def grouping_of(self, effect: str) -> str:
        return max((g for g in self.design.memory["groups"] if effect.endswith(f"|{g}")), key=len)

    def _effects(self) -> dict[str, np.ndarray]:
        levels = self.design.memory["groups"]
        return {
            f"{name}[{level}]": own
            for name, values in self.sample.effects.items()
            for level, own in zip(levels[self.grouping_of(name)], values, strict=True)
        }

    def draws(self, name: str) -> np.ndarray:
        """A parameter's draws, (chain, draw). One level's group effect is like `level|block[3]`."""
        known = dict(zip(self.sample.names, self.sample.values, strict=True))
        known |= {} if name in known else self._effects()
        loose = {"".join(key.split()): values for key, values in known.items()}
        if (values := known.get(name, loose.get("".join(str(name).split())))) is None:
            raise ModelError(f"There is no parameter {name!r}. {choices(name, known, 30)}")
        return values.astype(float)

    def summary(self, *, effects: bool = False, interval: float = 0.95) -> pd.DataFrame:
        """Each parameter's median, mean, sd, interval, ESS and R-hat; group effects on request."""
        names = [*self.sample.names, *(self._effects() if effects else ())]
        arrays = [self.sample.values, *(self.sample.effects.values() if effects else ())]
        size = int(np.prod(self.shape))
        blocks = [
            each[at : at + 256].reshape(-1, size)
            for each in arrays
            for at in range(0, len(each) or 1, 256)
        ]
        numbers = np.concatenate([summarise(block, interval) for block in blocks])
        table = pd.DataFrame(numbers, pd.Index(names, name="parameter"), COLUMNS)
        if self.record:
            checked, own = self.diagnostics, self.sample.effects if effects else {}
            table["ess_bulk"] = np.concatenate([checked.ess, *(checked.effect_ess[n] for n in own)])
            table["ess_tail"] = np.concatenate([tail_ess(each) for each in arrays])
            table["r_hat"] = np.concatenate([checked.rhat, *(checked.effect_rhat[n] for n in own)])
        return flagged(table, self.warning)

    def thinned(self, count: int) -> "Fit":
        """The same fit with at most `count` of its draws, evenly spaced, as one chain."""
        size = int(np.prod(self.shape))
        kept = np.unique(np.linspace(0, size - 1, min(count, size)).astype(int))
        fewer = copy.copy(self)
        effects = {k: v.reshape(len(v), 1, size)[..., kept] for k, v in self.sample.effects.items()}
        fewer.sample = Draws(
            self.sample.names, self.sample.values.reshape(-1, 1, size)[..., kept], effects
        )
        fewer.shape = 1, len(kept)
        return fewer

    def at_median(self) -> "Fit":
        """One draw, with every parameter and group effect at its posterior median."""
        arrays = {"": self.sample.values, **self.sample.effects}
        middle = {k: np.median(v, axis=(1, 2), keepdims=True) for k, v in arrays.items()}
        point = copy.copy(self)
        point.sample, point.shape = Draws(self.sample.names, middle.pop(""), middle), (1, 1)
        return point

    def rows(
        self, new: Any = None, groups: str = "conditional", extra: Any = (), weighted: bool = False
    ) -> pd.DataFrame:
        """The fitted rows or new ones, with `extra` columns that the model may not use."""
        if new is not None:
            return self.design.read(
                new, groups=groups == "conditional", extra=extra, weighted=weighted
            )
        if not (others := [name for name in extra if name not in self.data]):
            return self.data
        if self.source is None:
            raise DataError(
                f"This fit holds only the columns {', '.join(self.data)}, and not {others[0]!r}. "
                "Pass the table that has it as data=."
            )
        own = list(self.data)
        whole = read_table(
            self.source,
            [*own, *others],
            labels=[*self.design.categories, *others],
            sheet=self._sheet,
        )
        whole = whole.dropna(subset=own)
        whole = whole[self.design.weights(whole) > 0]
        if len(whole) != self.n_rows or not np.array_equal(self.design.outcome(whole), self.y):
            raise DataError("The data have changed since they were fitted. Pass them as data=.")
        refuse_gaps(whole[others])
        return self.data.assign(**{name: whole[name].array for name in others})

    def predictor(self, frame: pd.DataFrame, groups: str = "conditional") -> Predictor:
        matrices = self.matrices if frame is self.data else self.design.matrices(frame)
        return Predictor(self.family, self.sample, matrices, groups, self.seed)

    def predict(
        self, new: Any = None, quantity: str | Quantity = "mean", groups: str = "conditional"
    ) -> Estimate:
        """The quantity for each row. `groups` is "conditional", "population" or "typical"."""
        asked, frame = resolve(quantity, self.family), self.rows(new, groups)
        predictor = self.predictor(frame, groups)
        keys = pd.DataFrame(
            {"line" if frame.index.name == "line" else "row": frame.index.to_flat_index()}
        )
        title = asked.label.format(self.outcome)
        return Estimate(
            keys, lambda rows: predictor.values(asked, rows), self.shape, title, self.warning
        )

    def _averager(self, quantity: str | Quantity, by: Any, data: Any, groups: str) -> Averager:
        by = as_list(by)
        return Averager(
            self,
            resolve(quantity, self.family),
            self.rows(data, groups, by, weighted=True),
            by,
            groups,
        )

    def average(
        self,
        quantity: str | Quantity = "mean",
        by: Any = None,
        data: Any = None,
        *,
        groups: str = "conditional",
    ) -> Estimate:
        """The quantity averaged over the rows of each group, draw by draw."""
        return self._averager(quantity, by, data, groups).as_they_are()

    def marginal(
        self,
        variable: str,
        quantity: str | Quantity = "mean",
        by: Any = None,
        *,
        values: Any = None,
        data: Any = None,
        groups: str = "conditional",
    ) -> Estimate:
        """Every row set to each value of the variable in turn, and then averaged."""
        return self._averager(quantity, by, data, groups).marginal(variable, values)

    def effect(
        self,
        variable: str,
        quantity: str | Quantity = "mean",
        scale: str = "difference",
        by: Any = None,
        reference: Any = None,
        *,
        values: Any = None,
        data: Any = None,
        groups: str = "conditional",
    ) -> Estimate:
        """Marginal averages against the reference value's; for a continuous variable, the slope."""
        return self._averager(quantity, by, data, groups).effect(variable, scale, reference, values)

    def _by_row(self, frame: pd.DataFrame, function: Any) -> np.ndarray:
        return Estimate(frame[[]], function, self.shape, "").draws

    def simulate(self, new: Any = None, seed: int | None = None) -> np.ndarray:
        """Posterior predictive outcomes, (chain, draw, row). A new group gets a new effect."""
        frame, entropy = self.rows(new), checked_seed(seed)
        predictor = self.predictor(frame)
        predictor.seed = int(np.random.default_rng(entropy).integers(2**62))
        return self._by_row(
            frame, lambda rows: predictor.law(rows).rvs(random_state=[entropy, 1, rows.start])
        )

    def log_likelihood(self) -> np.ndarray:
        """Each fitted row's log density times its weight, (chain, draw, row)."""
        predictor = self.predictor(self.data)
        return self._by_row(
            self.data,
            lambda rows: self.weights[rows, None] * predictor.law(rows).logpdf(self.y[rows, None]),
        )

    def check(self, by: Any = None, **options: Any) -> Any:
        """Predictive checks, each with a plain verdict."""
        from twopart.analyses.checks import check

        return check(self, by, **options)

    def loo(self, **options: Any) -> Any:
        """Leave-one-out cross-validation by PSIS, with exact refits where that is unreliable."""
        from twopart.analyses.loo import loo

        return loo(self, **options)

    def plot(self, kind: str = "parameters", *arguments: Any, **options: Any) -> Any:
        """A figure's axes. `twopart.plots.KINDS` lists the kinds."""
        from twopart.plots import plot_fit

        return plot_fit(self, kind, *arguments, **options)

    def report(self, path: Any, by: Any = None) -> None:
        """Write one self-contained HTML file."""
        from twopart.display.fits import fit_document

        fit_document(self, by, full=True).write(path)

    def save(self, path: Any) -> None:
        from twopart.results.saving import save

        save(self, path)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        from twopart.results.exporting import to_arviz

        return to_arviz(self, log_likelihood)

    def prior_table(self) -> pd.DataFrame:
        """Every prior in use. Neighbouring parameters with the same prior share a row."""
        table = pd.DataFrame({"parameter": self.sample.names})
        table["prior"] = [self.priors.get(name, "fixed") for name in self.sample.names]
        kind = table["prior"] + table["parameter"].str.split("[").str[0]
        runs = table.groupby((kind != kind.shift()).cumsum())

        def listed(names: pd.Series) -> str:
            return ", ".join(names) if len(names) < 3 else f"{names.iloc[0]} … {names.iloc[-1]}"

        return runs.agg({"parameter": listed, "prior": "first"}).reset_index(drop=True)

    def brief_summary(self) -> pd.DataFrame:
        """The summary as it is printed."""
        table = self.summary().drop(columns=["mean", "ess_tail"], errors="ignore").reset_index()
        return table.assign(r_hat=table["r_hat"].map("{:.3f}".format)) if self.record else table

    def _sections(self) -> list[str | pd.DataFrame]:
        summary = self.brief_summary()
        chains, draws = self.shape
        size = f"{self.n_rows:,} rows; {chains} chains of {draws:,} draws; seed {self.seed}"
        verdict = str(self.diagnostics) if self.record else "These are draws from the prior."
        return [
            f"{self.model.heading()}\n{size}",
            summary,
            self.prior_table(),
            "\n".join([*self.notes, verdict]),
        ]

    def __repr__(self) -> str:
        return "\n\n".join(s if isinstance(s, str) else table_text(s) for s in self._sections())

    def _repr_html_(self) -> str:
        return "".join(
            f"<pre>{escape(s)}</pre>"
            if isinstance(s, str)
            else s.to_html(index=False, float_format="{:.4g}".format)
            for s in self._sections()
        )
