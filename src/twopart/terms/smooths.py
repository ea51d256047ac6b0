"""Penalised smooths: s(x), s(x, by=g), s(x, bs="cc") and s(x, z).

A smooth is a straight line, which joins the part's fixed terms, plus a bend. The bend is a basis
times normal coefficients, scaled so that its `sd` is its typical size over the fitted rows.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from twopart import limits
from twopart.columns.maker import ColumnMaker
from twopart.columns.matrices import Dense, Indexed
from twopart.columns.splines import Spline, learn_spline
from twopart.errors import FormulaError, LimitError, listed
from twopart.formulas.calls import Arguments, Call, as_numbers
from twopart.formulas.expressions import Expression
from twopart.priors import LogNormal
from twopart.tables import label
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.recorder import Basis, Recorder
from twopart.terms.sample import Sample
from twopart.terms.term import (
    SMOOTHS,
    SPREADS,
    Block,
    Latent,
    LevelSet,
    NamedTerm,
    Parameter,
    TermDraws,
    TermPrior,
)

# The default prior on a bend's sd, in the part's units. It is wide enough to take in both a line
# and a curve with many turns, so that the data choose between them.
BEND_MEDIAN, BEND_LOG_SD = 1.0, 2.0
_START_SD = 0.3
_LEAST_K = 3
_BEYOND = 0.05  # of the span of the fitted values


class _Written(NamedTuple):
    variables: list[Expression]
    by: Expression | None
    k: int | None
    cyclic: bool
    period: float | None

    @classmethod
    def of(cls, call: Expression) -> Self:
        own = Arguments(call, (1, 2), "k by bs period", "s(x), s(x, k=30) or s(x, z)")
        k, period, count = own.positive("k"), own.positive("period"), len(own.variables)
        if own.word("bs") == "re":
            raise FormulaError(f"In place of {call.text}, write (1 | {own.variables[0].text}).")
        cyclic = own.word("bs", ("tp", "cr", "cc")) == "cc" or period is not None
        if cyclic and count > 1:
            raise FormulaError(f"{call.text} cannot be cyclic, since it has two variables.")
        if k is not None and (k % 1 or k < _LEAST_K + count - 1):
            raise FormulaError(f"In {call.text}, k is a whole number from {_LEAST_K + count - 1}.")
        if k is not None and k > limits.BASIS_COLUMNS:
            raise LimitError(f"s() is limited to k={limits.BASIS_COLUMNS}.")
        return cls(own.variables, own.variable("by"), None if k is None else int(k), cyclic, period)


class Bend(NamedTuple):
    """A smooth has one, or one for each level of a category."""

    name: str
    columns: Dense
    multiplier: np.ndarray | None  # a number that it is multiplied by in each row
    points: np.ndarray  # of the rows that it reaches


class Smooth(NamedTerm, name="s"):
    def __init__(
        self, part: str, call: Expression, state: dict[str, Any], bends: list[Bend]
    ) -> None:
        self.parts, self.spline, self.bends = (part,), Spline(**state["spline"]), bends
        if "spans" not in state:
            state["spans"] = [[b.points.min(0).tolist(), b.points.max(0).tolist()] for b in bends]
        self._spans = np.array(state["spans"])  # (bend, least or most, variable), as fitted
        self.text, self.written = call.text, _Written.of(call)

    @classmethod
    def read(cls, call: Expression) -> Call:
        own = _Written.of(call)
        lines = [] if own.cyclic else [(each,) for each in own.variables]
        by = (own.by,) if own.by else ()
        implied = [by, *(by + line for line in lines)] if by else lines
        return Call(call, (*own.variables, *by), as_numbers(own.variables), tuple(implied))

    @classmethod
    def build(cls, part: str, call: Expression, maker: ColumnMaker, state: dict[str, Any]) -> Self:
        own, name = _Written.of(call), f"{part}|{call.text}"
        points = np.column_stack([maker.numbers(each) for each in own.variables])
        if not state:
            state["spline"] = learn_spline(call.text, points, own.k, own.cyclic, own.period)
        spline = Spline(**state["spline"])
        values = maker.once(call.text, partial(spline.columns, points))
        labels = tuple(str(k + 1) for k in range(values.shape[1]))
        columns = Dense(labels, values)
        if own.by is None:
            return cls(part, call, state, [Bend(name, columns, None, points)])
        (by,) = maker.columns(((own.by,),))
        if not isinstance(by, Indexed):
            multiplier = maker.numbers(own.by)
            return cls(
                part, call, state, [Bend(name, columns.scaled(multiplier), multiplier, points)]
            )
        if len(by.names) * len(labels) > limits.COLUMNS_PER_PART:
            raise LimitError(
                f"{call.text} would have {len(by.names) * len(labels):,} columns, and the limit is "
                f"{limits.COLUMNS_PER_PART:,}. Lower k, or use one smooth and (1 + x | group)."
            )
        limits.refuse_matrix(call.text, len(points), len(by.names) * len(labels))
        bends = [
            Bend(f"{name}[{level}]", columns.scaled(by.index == k), None, points[by.index == k])
            for k, level in enumerate(maker.state.levels[own.by.text])
        ]
        return cls(part, call, state, bends)

    def blocks(self) -> list[Block]:
        return [Block(self.parts[0], bend.columns, bend.name) for bend in self.bends]

    def parameters(self) -> list[Parameter]:
        return [Parameter(f"sd({bend.name})", "sd", (0, math.inf), True) for bend in self.bends]

    def latents(self) -> list[Latent]:
        return [Latent(bend.name, self.text, bend.columns.names) for bend in self.bends]

    def priors(self, book: PriorBook) -> list[TermPrior]:
        priors: list[TermPrior] = []
        for bend in self.bends:
            unit = book.scales[self.parts[0]].unit / book.size(bend.multiplier)
            default = LogNormal(math.log(BEND_MEDIAN * unit), BEND_LOG_SD)
            choice = book.choose([f"sd({bend.name})", "sd"], default, _START_SD * unit)
            priors.append(_BendPrior(self.parts, bend.name, choice, np.array(self.spline.sds)))
        return priors

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return TermDraws({bend.name: sample.flat_effects(bend.name) for bend in self.bends})

    def simulate_latents(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            bend.name: sample.flat[f"sd({bend.name})"] * rng.normal(0, self.spline.sds)
            for bend in self.bends
        }

    def doubts(self) -> list[str]:
        beyond = []
        for bend, (least, most) in zip(self.bends, self._spans, strict=True):
            slack = _BEYOND * (most - least)
            if ((bend.points < least - slack) | (bend.points > most + slack)).any():
                beyond.append(bend.name.partition("|")[2])
        if not beyond or self.spline.period:
            return []
        return [
            f"This carries {listed(beyond, 4)} beyond the values that it was fitted to, where a "
            "curve is only a guess. Ask about rows within them."
        ]

    def notes(self, sample: Sample) -> list[str]:
        if not self.spline.period or self.written.period:
            return []
        period = label(float(f"{self.spline.period:.4g}"))
        return [f"{self.text} repeats every {period}. For another cycle, give it period=."]


@dataclass
class _BendPrior(TermPrior):
    parts: tuple[str, ...]
    name: str
    choice: Choice
    relative_sds: np.ndarray
    stage = SPREADS

    def record(self, recorder: Recorder) -> list[LevelSet]:
        sd = recorder.scalar(self.choice, least=0.0)
        recorder.places[f"sd({self.name})"] = sd.at

        def coefficients() -> None:
            coordinates = recorder.tape.unknown(len(self.relative_sds))
            basis = Basis(self.name, [coordinates], [sd * self.relative_sds], [0], np.asarray)
            (recorder.values[self.name],) = recorder.whiten.basis(basis)
            recorder.latents.append(self.name)

        return [LevelSet(SMOOTHS, coefficients)]
