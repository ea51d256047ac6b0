"""Finding the levels that are independent of each other, given all the other coordinates.

Those are the last sets on the tape, as far back as they are of one grouping. The whitening of a set
follows the values of those before it, so an earlier grouping's levels reach all of a later one's.
"""

from typing import NamedTuple

import numpy as np

from twopart.columns.matrices import Indexed
from twopart.posterior.program import Program
from twopart.posterior.rows import PieceRows
from twopart.sampling.target import Levels
from twopart.tape.tape import Node, Tape
from twopart.terms.recorder import NormalSet

FEWEST_LEVELS = 50  # with fewer, one path through them all costs no more


class IndependentLevels(NamedTuple):
    first: int
    standards: list[Node]
    heights: Node
    indices: list[np.ndarray | None]  # the level of each row of each piece that they are in

    def for_sampler(self, program: Program) -> Levels:
        return Levels(
            self.first, self.standards[0].size, len(self.standards), program.by_level(*self)
        )


def _indices(owners: set[str], likelihood: list[PieceRows]) -> list[np.ndarray | None] | None:
    """None if some row is in one level for one of the owners, and in another for another."""
    found: list[np.ndarray | None] = []
    for rows in likelihood:
        own = [block.columns for block in rows.blocks() if block.owner in owners]
        indices = [each.index for each in own if isinstance(each, Indexed)]
        if len(indices) < len(own) or any((each != indices[0]).any() for each in indices[1:]):
            return None
        found.append(indices[0] if indices else None)
    return found


def independent_levels(
    tape: Tape, sets: list[NormalSet], likelihood: list[PieceRows], averaged: set[str]
) -> IndependentLevels | None:
    """`averaged` has the owners whose every level is in the whitening of every level of another."""
    # Under the identity link, one level's proposal could put all of them outside the support.
    if not sets or any(rows.identity_link for rows in likelihood):
        return None
    count, first, owners = sets[-1].standards[0].size, tape.dimension, set[str]()
    standards: list[Node] = []
    indices = None
    for own in reversed(sets):
        owners |= set(own.owners)
        follows = own.end == first and own.standards[0].size == count and not owners & averaged
        if not (joined := follows and _indices(owners, likelihood)):
            break
        first, standards, indices = (
            first - count * len(own.owners),
            own.standards + standards,
            joined,
        )
    if not indices or count < FEWEST_LEVELS or not first:
        return None
    return IndependentLevels(first, standards, tape.room(count + 1), indices)
