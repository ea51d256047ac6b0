"""What a fit holds: a design, the fitted rows and draws."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from twopart.design import Design, read_rows
from twopart.design.derived import DerivedColumns
from twopart.errors import DataError, ModelError, checked_count, quietly
from twopart.families import Observations
from twopart.results.diagnostics import Diagnostics, SamplerRecord
from twopart.results.estimate import EstimateData
from twopart.results.predictor import Predictor
from twopart.results.widening import Widening
from twopart.tables import Source, refuse_gaps
from twopart.terms import Layout, Sample


class FitData:
    """Draws from a prior, or one draw of known values, make a fit with no `record` of sampling."""

    estimate_class: ClassVar[type[EstimateData]] = EstimateData

    def __init__(
        self,
        design: Design,
        data: pd.DataFrame,
        sample: Sample,
        priors: dict[str, str],
        seed: int,
        notes: tuple[str, ...] = (),
        record: SamplerRecord | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self.design, self.data, self.sample = design, data, sample
        self.priors, self.seed, self.notes, self.record = priors, seed, notes, record
        self.model, self.family = design.model, design.model.family
        self.outcome, self.n_rows = design.formulas.outcome.text, len(data)
        self._diagnostics = diagnostics
        # If the draws have been widened: how, and those of the model's own posterior.
        self.widening: Widening | None = None
        self._own_sample: Sample | None = None
        # Kept for averages and checks by a column that the model does not use.
        self.source: Source | None = None
        self.inputs: tuple[Path, ...] = ()  # the files behind it, which nothing may be written over
        self.derived_columns = DerivedColumns(design, data)

    @classmethod
    def of(cls, other: "FitData") -> Self:
        """A fit of this class that shares all that the other holds."""
        twin = object.__new__(cls)
        vars(twin).update(vars(other))
        return twin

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
        trusted = self.record is None or self.diagnostics.ok
        return None if trusted else f"Warning: {self.diagnostics}"

    @cached_property
    def observed(self) -> Observations:
        return self.design.observations(self.data)

    @cached_property
    def layout(self) -> Layout:
        return self.design.layout(self.data)

    @property
    def y(self) -> np.ndarray:
        """With a stand-in for each censored value."""
        return self.observed.y

    @cached_property
    def weights(self) -> np.ndarray:
        return self.model.outcome.row_weights(self.data)

    @property
    def frequencies(self) -> np.ndarray:
        """How many observations each row is. `weights` also has those of a survey."""
        return self.weights if self.model.weights else np.ones(self.n_rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.sample.shape

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.sample.names

    def with_sample(self, sample: Sample) -> Self:
        twin = self.of(self)
        twin.sample, twin.widening, twin._own_sample = sample, None, None
        return twin

    def with_widening(self, widening: Widening) -> Self:
        twin = self.with_sample(widening.applied_to(self.sample))
        twin.widening, twin._own_sample = widening, self.sample
        return twin

    def unwidened(self) -> Self:
        """With the model's own posterior, which is what predicts single outcomes."""
        return self if self._own_sample is None else self.with_sample(self._own_sample)

    @property
    def for_population(self) -> bool:
        """Whether averages over the fitted rows allow for those being a sample."""
        return bool(self.model.survey) and self._own_sample is not None

    def thinned(self, count: int) -> Self:
        """The same fit with at most `count` of its draws, evenly spaced, as one chain."""
        size, count = self.sample.size, checked_count("count", count, 2**62)
        kept = np.unique(np.linspace(0, size - 1, min(count, size)).astype(int))

        def fewer(draws: np.ndarray) -> np.ndarray:
            return draws.reshape(-1, 1, size).take(kept, axis=2)

        twin = self.with_sample(self.unwidened().sample.mapped(fewer))
        return twin.with_widening(self.widening.of_draws(fewer)) if self.widening else twin

    def at_median(self) -> Self:
        """One draw, with every parameter and group effect at its posterior median."""
        middle = self.sample.mapped(lambda own: np.median(own, axis=(1, 2), keepdims=True))
        return self.with_sample(middle)

    def rows(
        self,
        new: Any = None,
        groups: str = "conditional",
        extra: Any = (),
        weighted: bool = False,
        given: Any = (),
    ) -> pd.DataFrame:
        """The fitted rows or new ones, with `extra` columns that the model may not use.

        New ones need not have the variables whose values are `given`.
        """
        if new is not None:
            conditional = groups == "conditional"
            return self.design.read(
                Source.of(new), groups=conditional, extra=extra, weighted=weighted, given=given
            )
        others = [name for name in extra if name not in self.data]
        return self._with_columns(others) if others else self.data

    def _with_columns(self, others: list[str]) -> pd.DataFrame:
        """The fitted rows, with more columns read from their source."""
        if self.source is None:
            raise DataError(
                f"This fit holds only the columns {', '.join(self.data)}, and not {others[0]!r}. "
                "Pass the table that has it as data=."
            )
        with quietly():
            whole, _ = read_rows(self.model, self.source.without_question(), extra=others)
        whole = whole.dropna(subset=[name for name in whole if name not in others])
        whole = whole[self.model.outcome.counted(whole)]
        if len(whole) != self.n_rows or not self.design.observations(whole).same_as(self.observed):
            raise DataError("The data have changed since they were fitted. Pass them as data=.")
        refuse_gaps(whole[others])
        return self.data.assign(**{name: whole[name].array for name in others})

    def predictor(
        self, frame: pd.DataFrame, groups: str = "conditional", members: Any = None
    ) -> Predictor:
        """`members` is as in `Design.layout`."""
        layout = self.layout if frame is self.data else self.design.layout(frame, members=members)
        return Predictor(self.family, self.sample, layout, groups, self.seed)

    def estimate(
        self,
        keys: pd.DataFrame,
        rows: np.ndarray | Callable[[Any], np.ndarray],
        title: str,
        within: Sequence[str] = (),
        notes: Sequence[str] = (),
        inputs: Sequence[Path] = (),
    ) -> Any:
        """An `estimate_class` that carries this fit's warning."""
        files = (*self.inputs, *inputs)
        return self.estimate_class(
            keys, rows, self.shape, title, self.warning, within, notes, files
        )
