"""Effects that are correlated in time: ar1(time) and rw(time), alone or within groups."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from twopart import limits
from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import Indexed
from twopart.errors import DataError, FormulaError, LimitError, ModelError
from twopart.formulas.calls import Arguments, Call
from twopart.formulas.expressions import Expression
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.covariances import choose_sd
from twopart.terms.groupings import Grouping
from twopart.terms.recorder import Recorder
from twopart.terms.sample import Sample
from twopart.terms.term import (
    SPREADS,
    Block,
    Latent,
    LevelSet,
    NamedTerm,
    Parameter,
    TermDraws,
    TermPrior,
    term_rng,
)
from twopart.terms.times import Process

_LEAST_TIMES = 3


def _written(call: Expression) -> tuple[Expression, tuple[str, ...]]:
    """The time, and the columns that make the groups."""
    own = Arguments(call, (1,), "by", f"{call.function}(year) or {call.function}(week, by=plot)")
    by = own.variable("by")
    if by and not by.grouping_columns():
        raise FormulaError(f"In {call.text}, by= is a column, or several in interaction(a, b).")
    return own.variables[0], tuple(by.grouping_columns() or ()) if by else ()


@dataclass
class Series(NamedTerm, name="ar1"):
    """A cell is one group at one time. The fitted ones come first, by group and then by time."""

    parts: tuple[str, ...]
    process: Process
    grouped: bool
    groups: np.ndarray  # of each cell
    times: np.ndarray
    columns: Indexed  # with a name for each fitted cell
    known: bool = True  # whether the rows say which cell they are in

    @classmethod
    def read(cls, call: Expression) -> Call:
        time, by = _written(call)
        roles = tuple((name, role or "either") for name, role in time.roles().items())
        if by:
            return Call(call, (), roles, grouping=(*by, *time.roles()))
        return Call(call, (time,), roles, has_slopes=False)

    @classmethod
    def build(cls, part: str, call: Expression, maker: ColumnMaker, state: dict[str, Any]) -> Self:
        (time, by), kind, name = _written(call), str(call.function), f"{part}|{call.text}"
        known = all(column in maker.frame for column in (*by, *time.roles()))
        grouping = Grouping.of(maker.frame, by, state.setdefault("groups", {}))
        if known:
            process, times = Process.read(kind, name, time, maker, state)
        else:
            process = Process(kind, name, state["step"], state["whole"])
            times = np.zeros(len(maker.frame))
        rows = pd.MultiIndex.from_arrays([grouping.codes, times])
        if "cells" not in state:
            state |= _learn_cells(call, rows, grouping, state)
        fitted = pd.MultiIndex.from_arrays(state["cells"])
        cells = fitted.append(rows[fitted.get_indexer(rows) < 0].unique())
        columns = Indexed(tuple(state["names"]), cells.get_indexer(rows).astype(np.int32))
        groups, times = (cells.get_level_values(k).to_numpy() for k in (0, 1))
        return cls((part,), process, bool(by), groups, times, columns, known)

    @property
    def name(self) -> str:
        return self.process.name

    @property
    def sd(self) -> str:
        return f"sd({self.name})"

    @property
    def size(self) -> int:
        return len(self.columns.names)

    def blocks(self) -> list[Block]:
        own = self.parts[0], self.columns, self.name, self.grouped
        return [Block(*own, known=self.known, groups=self.groups)]

    def parameters(self) -> list[Parameter]:
        return [Parameter(self.sd, "sd", (0, math.inf), True), *self.process.parameters()]

    def latents(self) -> list[Latent]:
        return [Latent(self.name, self.name.partition("|")[2], self.columns.names)]

    def gaps(self) -> np.ndarray:
        """Before each fitted cell."""
        starts = np.diff(self.groups[: self.size], prepend=-1) != 0
        return np.where(starts, np.inf, np.diff(self.times[: self.size], prepend=0))

    def priors(self, book: PriorBook) -> list[TermPrior]:
        sd = choose_sd(book, self.sd, self.parts[0], self.process, self.times[: self.size])
        return [_SeriesPrior(self, sd, self.process.choice(book))]

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return _SeriesDraws(self, sample, seed)

    def drawn(
        self, sample: Sample, known: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The cells that follow the `known` ones, each given its group's others."""
        values, sd = (
            [*known, *[np.empty(0)] * (len(self.groups) - len(known))],
            sample.flat[self.sd],
        )
        cells_of = pd.Series(self.groups).groupby(self.groups).indices
        for group in np.unique(self.groups[len(known) :]):
            cells = cells_of[group]
            given = {self.times[k]: known[k] for k in cells if k < len(known)}
            found = self.process.extended(
                given, self.times[cells], sample.flat, lambda: rng.normal(0, sd)
            )
            for k in cells:
                values[k] = found[self.times[k]]
        return values[len(known) :]

    def simulate_latents(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {self.name: np.concatenate(self.drawn(sample, np.empty(0), rng))}


class Walk(Series, name="rw"):
    pass


def _learn_cells(
    call: Expression, rows: pd.MultiIndex, grouping: Grouping, state: dict[str, Any]
) -> dict[str, Any]:
    cells, times = rows.unique().sort_values(), np.unique(rows.get_level_values(1))
    if len(times) < _LEAST_TIMES:
        raise DataError(
            f"{call.text} has {len(times)} different times, and needs {_LEAST_TIMES}. Use the time "
            "as a category, with C()."
        )
    if len(cells) == len(grouping.levels):
        raise DataError(f"No group of {call.text} has two times, so nothing follows anything.")
    if len(cells) > limits.GROUP_LEVELS:
        raise LimitError(
            f"{call.text} has {len(cells):,} effects; the limit is {limits.GROUP_LEVELS:,}."
        )
    first = np.unique(state["times"], return_index=True)[1]
    labels = dict(zip(times, np.array(state["labels"])[first], strict=False))
    names = [f"{grouping.levels[g]}:{labels[t]}".removeprefix(":") for g, t in cells]
    return {"cells": [cells.get_level_values(k).tolist() for k in (0, 1)], "names": names}


@dataclass
class _SeriesPrior(TermPrior):
    term: Series
    sd: Choice
    correlation: Choice | None

    def __post_init__(self) -> None:
        self.stage, self.parts, self.whitened = SPREADS, self.term.parts, (self.term.name,)

    def record(self, recorder: Recorder) -> list[LevelSet]:
        term, sd = self.term, recorder.scalar(self.sd, least=0.0)
        recorder.places[term.sd], recorder.spreads[term.name] = sd.at, sd
        links, noise = term.process.recorded(recorder, self.correlation, term.gaps())

        def effects() -> None:
            recorder.whiten.series(term.name, recorder.tape.node(links), sd * noise)
            recorder.latents.append(term.name)

        return [LevelSet(term.size, effects)]


class _SeriesDraws(TermDraws):
    def __init__(self, term: Series, sample: Sample, seed: int) -> None:
        super().__init__({term.name: sample.flat_effects(term.name)})
        self._term, self._sample, self._seed = term, sample, seed
        new = len(term.groups) - term.size
        limits.refuse_new_values(term.name, new * sample.size)

    @cached_property
    def _new(self) -> list[np.ndarray]:
        term = self._term
        return term.drawn(self._sample, self.values[term.name], term_rng(self._seed, term.name))

    def unseen(self, owner: str, column: int) -> np.ndarray:
        return self._new[column - self._term.size]

    def loadings(self) -> Iterator[dict[str, np.ndarray]]:
        if self._term.process.kind == "rw":
            raise ModelError(
                f"The groups of {self._term.name} drift ever further apart, so they have no "
                'population to average over. Use groups="typical", or ar1().'
            )
        yield {self._term.name: self._sample.flat[self._term.sd]}
