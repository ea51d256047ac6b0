"""A fitted model, and all that can be asked of it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twopart.design import Design
from twopart.design.derived import DerivedColumns
from twopart.design.design import read_rows
from twopart.design.matrices import Matrices
from twopart.errors import (
    DataError,
    ModelError,
    checked_count,
    checked_seed,
    choices,
    listed,
    printable,
    quietly,
    warn,
)
from twopart.posterior.draws import Draws, SamplerRecord
from twopart.results.averages import Averager, as_list
from twopart.results.diagnostics import Diagnostics
from twopart.results.estimate import COLUMNS, Estimate, flagged, summarise
from twopart.results.predictor import Predictor
from twopart.results.quantities import Quantity, resolve
from twopart.sampling.mixing import tail_ess
from twopart.tables import Source, refuse_gaps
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
        # Kept for averages and checks by a column that the model does not use.
        self.source: Source | None = None
        self.inputs: tuple[Path, ...] = ()  # the files behind it, which nothing may be written over
        self.derived_columns = DerivedColumns(design, data)

    def remember_source(self, source: Source) -> None:
        self.source, self.inputs = source, source.paths

    def __getstate__(self) -> dict[str, Any]:
        """A frame of another engine may be tied to a connection, and is left behind."""
        portable = self.source and (
            self.source.is_file or isinstance(self.source.data, pd.DataFrame)
        )
        return vars(self) | {"source": self.source if portable else None}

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

    def _copy(self) -> "Fit":
        twin = object.__new__(Fit)
        vars(twin).update(vars(self))
        return twin

    def thinned(self, count: int) -> "Fit":
        """The same fit with at most `count` of its draws, evenly spaced, as one chain."""
        size, count = int(np.prod(self.shape)), checked_count("count", count, 2**62)
        kept = np.unique(np.linspace(0, size - 1, min(count, size)).astype(int))
        fewer = self._copy()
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
        point = self._copy()
        point.sample, point.shape = Draws(self.sample.names, middle.pop(""), middle), (1, 1)
        return point

    def rows(
        self, new: Any = None, groups: str = "conditional", extra: Any = (), weighted: bool = False
    ) -> pd.DataFrame:
        """The fitted rows or new ones, with `extra` columns that the model may not use."""
        if new is not None:
            conditional = groups == "conditional"
            return self.design.read(
                Source.of(new), groups=conditional, extra=extra, weighted=weighted
            )
        if not (others := [name for name in extra if name not in self.data]):
            return self.data
        if self.source is None:
            raise DataError(
                f"This fit holds only the columns {', '.join(self.data)}, and not {others[0]!r}. "
                "Pass the table that has it as data=."
            )
        with quietly():
            source, weights = self.source.without_question(), self.design.weights_column
            whole, _ = read_rows(self.design.formulas, source, weights, extra=others)
        whole = whole.dropna(subset=[name for name in whole if name not in others])
        whole = whole[self.design.weights(whole) > 0]
        if len(whole) != self.n_rows or not np.array_equal(self.design.outcome(whole), self.y):
            raise DataError("The data have changed since they were fitted. Pass them as data=.")
        refuse_gaps(whole[others])
        return self.data.assign(**{name: whole[name].array for name in others})

    def predictor(
        self, frame: pd.DataFrame, groups: str = "conditional", members: Any = None
    ) -> Predictor:
        """`members` is as in `Design.matrices`."""
        fitted = frame is self.data
        matrices = self.matrices if fitted else self.design.matrices(frame, members=members)
        return Predictor(self.family, self.sample, matrices, groups, self.seed)

    def estimate(
        self,
        keys: pd.DataFrame,
        rows: np.ndarray | Callable[[Any], np.ndarray],
        title: str,
        within: Sequence[str] = (),
        unknown: bool = False,
        inputs: Sequence[Path] = (),
    ) -> Estimate:
        """An estimate that carries this fit's warning. `unknown` says that some rows are NaN."""
        notes = [self._warn_of_unknown()] if unknown else []
        files = (*self.inputs, *inputs)
        return Estimate(keys, rows, self.shape, title, self.warning, within, notes, files)

    def _warn_of_unknown(self) -> str:
        dropped = {name: 0 for own in self.design.aliases.values() for name in own.dropped}
        note = (
            "Some results are undefined (NaN): they need a combination of predictors that the "
            f"fitted data never had, and cannot estimate ({listed(list(dropped), 4)}). Ask within "
            "the combinations that occur, with by= or data=."
        )
        warn(note)
        return note

    def predict(
        self, new: Any = None, quantity: str | Quantity = "mean", groups: str = "conditional"
    ) -> Estimate:
        """The quantity for each row. `groups` is "conditional", "population" or "typical"."""
        asked, source = resolve(quantity, self.family), None if new is None else Source.of(new)
        return self.predict_rows(
            self.rows(source, groups), asked, groups, source.paths if source else ()
        )

    def predict_rows(
        self, frame: pd.DataFrame, asked: Quantity, groups: str, inputs: Sequence[Path]
    ) -> Estimate:
        """As `predict`, for what `rows` has read."""
        key = "line" if frame.index.name == "line" else "row"
        keys = pd.DataFrame({key: frame.index.to_flat_index()})
        predictor, title = self.predictor(frame, groups), asked.label.format(self.outcome)
        unknown = bool(predictor.unknown(asked.parts).any())
        return self.estimate(keys, partial(predictor.values, asked), title, (), unknown, inputs)

    def _averager(self, quantity: str | Quantity, by: Any, data: Any, groups: str) -> Averager:
        by, source = as_list(by), None if data is None else Source.of(data)
        asked, frame = resolve(quantity, self.family), self.rows(source, groups, by, weighted=True)
        return Averager(self, asked, frame, by, groups, inputs=source.paths if source else ())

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
        if predictor.unknown().any():
            self._warn_of_unknown()
        return self._by_row(frame, lambda rows: predictor.outcomes(rows, [entropy, 1]))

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
        texts = (each if isinstance(each, str) else table_text(each) for each in self._sections())
        return printable("\n\n".join(texts))

    def _repr_html_(self) -> str:
        return printable(
            "".join(
                f"<pre>{escape(s)}</pre>"
                if isinstance(s, str)
                else s.to_html(index=False, float_format="{:.4g}".format)
                for s in self._sections()
            )
        )
