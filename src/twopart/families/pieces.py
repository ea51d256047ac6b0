"""A likelihood is a product of pieces: each is a row kernel, on the rows that it applies to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twopart.compiled.rows import RowKernel

Array = Any  # an array, or a number that broadcasts like one


@dataclass(frozen=True, eq=False)
class Piece:
    """A hurdle has two: a gate on all rows, and a body on the positive ones.

    Terms that depend on the outcome alone are left out.
    """

    kernel: RowKernel | None  # a mixture has `ways` instead
    parts: tuple[str | None, ...]  # whose predictors the kernel reads; the level's comes first
    mask: np.ndarray
    statistics: tuple[Array, ...]
    # The log density is linear in the statistics, so rows that differ only in them are averaged.
    poolable: bool = False
    # The log density is −(first − predictor)² / (2σ²) − second · log σ: least squares applies.
    gaussian: bool = False
    # Information about the first predictor grows about as the dispersion to this power.
    information_power: float = 0.0
    # It also falls as the usual outcome to the power of the third predictor, as a Tweedie's does.
    information_tilts: bool = False
    # Runs after `kernel` on the same buffer and replaces its result: mixes in structural zeros.
    mixer: RowKernel | None = None
    ways: tuple[tuple["Piece", ...], ...] = ()
    apart: tuple["Piece", ...] = ()  # pieces with the same product, in which more rows are alike
    # The level is for one event, and the kernel is given it times their number; see `log_events`.
    per_event: bool = False

    def by_events(self) -> "Piece":
        if self.parts[0] != "level":
            return self
        parts = self.parts if "zero" in self.parts else (*self.parts, "zero")
        return replace(self, parts=parts, gaussian=False, per_event=True, apart=())


def mixture(ways: Sequence[Sequence[Piece]], mask: np.ndarray) -> Piece:
    """The sum, over the ways in which these rows can come about, of the product of each way."""
    steps = [piece for way in ways for piece in way]
    parts = dict.fromkeys(part for step in steps for part in step.parts if part)
    level_first = tuple(sorted(parts, key=lambda part: part != "level"))
    statistics = tuple(each for step in steps for each in step.statistics)
    return Piece(None, level_first, mask, statistics, ways=tuple(map(tuple, ways)))
