"""A part that is one number for all rows, such as `sigma`. It is reported on its own scale."""

from dataclasses import dataclass

import numpy as np

from twopart.columns.matrices import INTERCEPT, Dense
from twopart.errors import ModelError
from twopart.families import Drift, Link, Part
from twopart.priors import Beta
from twopart.terms.choices import Choice, PriorBook
from twopart.terms.recorder import WHOLE_LINE, Recorder
from twopart.terms.sample import Sample
from twopart.terms.term import (
    CONSTANTS,
    SCALARS,
    Block,
    LevelSet,
    Parameter,
    Term,
    TermDraws,
    TermPrior,
)

_LEAST_START_GAP = 0.5  # between two ordered parameters


class Constant(Term):
    def __init__(self, part: Part, link: Link, rows: int) -> None:
        self.part, self.link, self.rows = part, link, rows
        self.name, self.parts = str(part.constant_name), (part.name,)

    def blocks(self) -> list[Block]:
        ones = Dense((INTERCEPT,), np.ones((self.rows, 1)))
        return [Block(self.part.name, ones, owner=self.part.name)]

    def parameters(self) -> list[Parameter]:
        return [Parameter(self.name, self.part.name, self.part.bounds, above=self.part.above)]

    def priors(self, book: PriorBook) -> list[TermPrior]:
        part, scale = self.part, book.scales[self.part.name]
        assert part.default_prior
        start, note = float(self.link.inverse(scale.typical)), scale.drift_note
        choice = book.choose([self.name, part.name], part.default_prior(scale), start, note=note)
        if part.above and choice.bounds != WHOLE_LINE:
            raise ModelError(
                f"{self.name} is already kept above {part.above}, so its prior cannot have bounds "
                f"as {choice.prior} does. Give it one such as Normal(2, 1)."
            )
        if isinstance(choice.prior, Beta) and part.bounds == WHOLE_LINE:
            raise ModelError(
                f"{self.name} is on the logit scale, and is no probability, so {choice.prior} does "
                "not suit it. Give it a prior such as Logistic(0, 1)."
            )
        gap = start - book.scales[part.above].typical if part.above else 0.0
        drift = None if choice.given else scale.drift
        return [_ConstantPrior(self, choice, drift, max(gap, _LEAST_START_GAP))]

    def draws(self, sample: Sample, seed: int) -> TermDraws:
        return TermDraws({self.part.name: self.link.apply(sample.flat[self.name])[None]})


@dataclass
class _ConstantPrior(TermPrior):
    term: Constant
    choice: Choice
    drift: Drift | None
    start_gap: float

    def __post_init__(self) -> None:
        self.stage = SCALARS if self.term.part.role == "scalar" else CONSTANTS
        self.parts = self.term.parts

    def record(self, recorder: Recorder) -> list[LevelSet]:
        part = self.term.part
        if part.above:
            value = recorder.scalar_above(self.choice, recorder.values[part.above], self.start_gap)
        else:
            value = recorder.scalar(self.choice, *part.bounds)
        if self.drift:  # only a dispersion drifts, and its link is the logarithm
            value = (value.log() + recorder.drift(self.drift)).exp()
        recorder.places[self.term.name] = value.at
        recorder.values[part.name] = value.log() if self.term.link.name == "log" else value
        return []
