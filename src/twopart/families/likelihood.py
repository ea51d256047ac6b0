"""Splitting the likelihood of some outcomes, exact or censored, into pieces."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from twopart.families.body import Body
from twopart.families.gates import Gate, Links, with_structural_zeros
from twopart.families.pieces import Array, Piece, mixture


@dataclass(frozen=True)
class Likelihood:
    gate: type[Gate]
    body: type[Body]
    links: Links
    trials: Array

    @property
    def _truncated(self) -> bool:
        return self.body.gives_zeros and self.gate.truncates

    @property
    def _body_gives_zeros(self) -> bool:
        return self.gate.keeps_zeros_of(self.body)

    def _of_body(self, y: Array, mask: np.ndarray) -> list[Piece]:
        # Off the mask any value will do that the statistics can be worked out for.
        safe = np.where(mask, y, 0.5) if np.ndim(y) else y
        return self.body.pieces(safe, self.trials, mask, self._truncated)

    def _of_gate(self, mask: np.ndarray, zero: Array = False, one: Array = False) -> list[Piece]:
        return self.gate.pieces(self.links, mask, zero, one)

    def exact(self, y: np.ndarray) -> list[Piece]:
        """Values that the law cannot give belong to no piece."""
        zero, inside = y == 0, (y > 0) & (y < self.body.upper)
        if not self._body_gives_zeros:
            one = (y == 1) & self.gate.gives_ones
            return _used(self._of_gate(zero | inside | one, zero, one) + self._of_body(y, inside))
        if not self.gate.gives_zeros:
            return _used(self._of_body(y, zero | inside))
        any_zero = with_structural_zeros(self._of_body(0.0, zero)[0], self.links)
        return _used([*self._of_gate(inside), *self._of_body(y, inside), any_zero])

    def censored(self, lower: np.ndarray, upper: np.ndarray) -> list[Piece]:
        """For the rows where `lower` is below `upper`. Both belong to the interval."""
        with_zero = (lower == 0) & (self.gate.gives_zeros or self._body_gives_zeros)
        with_one = (upper >= 1) & self.gate.gives_ones
        pieces: list[Piece] = []
        for takes_zero, takes_one in product((False, True), repeat=2):
            mask = (lower < upper) & (with_zero == takes_zero) & (with_one == takes_one)
            if not mask.any():
                continue
            passed, between = self._of_gate(mask), self._between(lower, upper, mask)
            if others := self._spikes(mask, takes_zero, takes_one):
                pieces.append(mixture([*map(_used, [*others, [*passed, between]])], mask))
            else:  # a plain product, which leaves the gate and the body apart
                pieces += [*passed, mixture([[between]], mask)]
        return _used(pieces)

    def _spikes(self, mask: np.ndarray, takes_zero: bool, takes_one: bool) -> list[list[Piece]]:
        """The ways to an exact 0 or 1 that lies in the interval."""
        ways = []
        if takes_zero and self.gate.gives_zeros:
            ways.append(self._of_gate(mask, zero=True))
        if takes_zero and self._body_gives_zeros:
            ways.append(self._of_gate(mask) + self._of_body(0.0, mask))
        if takes_one:
            ways.append(self._of_gate(mask, one=True))
        return ways

    def _between(self, lower: np.ndarray, upper: np.ndarray, mask: np.ndarray) -> Piece:
        """The body's chance of a positive value in the interval."""
        body = self.body
        above = np.maximum(lower - 1 if body.discrete else np.nextafter(lower, 0), 0)
        last = self.trials if body.has_trials else np.nextafter(body.upper, 0)
        up_to = np.where(upper >= last, np.inf, upper)
        statistics = above, up_to, self.trials, self._truncated
        return Piece(body.interval_kernel, body.part_names(), mask, statistics)


def _used(pieces: list[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.mask.any()]
