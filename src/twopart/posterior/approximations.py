"""Normal approximations to the likelihood of each level's effects, for whitening.

As in iteratively reweighted least squares, a row's log likelihood in one predictor η is taken to be
response·η − ½ weight·η². Now η = x·u + known, where u are the effects being whitened and `known` is
what the blocks already on the tape add. Summed over a level's rows, that gives

    the information  I = Σ weight · x·xᵀ,
    the linear term  r = Σ (response − weight · known) · x.

Both are recorded on the tape, so that r follows the known coefficients, and both follow the
dispersion and the couplings. The sums over rows in them are constants of the tape. They start as
zeros, and `retune` fills them in from the weights and responses near given points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from twopart.columns.matrices import INTERCEPT, Dense, Indexed, cross
from twopart.posterior.program import Program
from twopart.posterior.rows import PieceRows
from twopart.posterior.values import BlockValues
from twopart.tape.operations import ONE
from twopart.tape.tape import Node, Tape, Value
from twopart.terms import Block

Matrix = list[list[Value]]

_SMALL_MATRIX = 512  # cells; such a table of two blocks' levels is always held in full
_SPARSE_COST = 6  # of an entry of a sparse matrix, against one of a dense matrix


class Slot(NamedTuple):
    """One predictor of one piece of the likelihood."""

    piece: int
    predictor: int


class _RowSum(NamedTuple):
    store: np.ndarray  # a constant of the tape
    from_weights: Callable[[np.ndarray], np.ndarray]


@dataclass
class _Intake:
    """What one block of effects takes from one slot."""

    columns: Indexed
    response: np.ndarray  # the store of Σ response · x
    sums: list[_RowSum]
    # Blocks that will be whitened after it. Those whose levels lie within its own compete with it
    # for the same rows: the last is integrated out, and stands for the rest. Others are taken at
    # their mean.
    nested: Block | None = None
    later: list[Block] = field(default_factory=list)


class Approximations:
    def __init__(self, tape: Tape, values: BlockValues, likelihood: list[PieceRows]) -> None:
        self._tape, self._values, self._likelihood = tape, values, likelihood
        self._intakes: dict[Slot, list[_Intake]] = {}
        self._scales: dict[Slot, Node] = {}
        self.averaged: set[str] = set()  # owners whose average over the rows is in a scale

    @property
    def in_use(self) -> bool:
        return bool(self._intakes)

    # Recording.

    def record(self, owners: Sequence[str], size: int) -> tuple[Matrix, list[Value]]:
        """I and r for these owners, from every predictor that one of them is in."""
        information: Matrix = [[0] * len(owners) for _ in owners]
        linear: list[Value] = [0] * len(owners)
        for slot, blocks in self.slots():
            own = [block for block in blocks if block.owner in owners]
            for block in own:
                e = owners.index(block.owner)
                factor = self._tape.fma(self.scale(slot), self._values.multiplier(block), 0)
                pull, intake = self._pull(block, blocks, owners, factor)
                self._intakes.setdefault(slot, []).append(intake)
                for other in own:
                    if (f := owners.index(other.owner)) <= e:
                        entry = self._informed(intake, other, factor, size, information[e][f])
                        information[e][f] = information[f][e] = entry
                linear[e] = pull + linear[e]
        return information, linear

    def slots(self) -> list[tuple[Slot, list[Block]]]:
        return [
            (Slot(piece, predictor), blocks)
            for piece, rows in enumerate(self._likelihood)
            for predictor, blocks in enumerate(rows.slots)
        ]

    def added_together(self) -> list[list[tuple[Slot, int, list[Block]]]]:
        """The slots, with a sign for each. Under an exposure, the gate takes from the level."""
        sums: dict[Slot, list[tuple[Slot, int, list[Block]]]] = {}
        for slot, blocks in self.slots():
            piece = self._likelihood[slot.piece].piece
            takes = piece.per_event and piece.parts[slot.predictor] == "zero"
            into = Slot(slot.piece, 0) if takes else slot
            sums.setdefault(into, []).append((slot, -1 if takes else 1, blocks))
        return list(sums.values())

    def scale(self, slot: Slot) -> Value:
        """A power of the dispersion, which all the weights are about proportional to."""
        rows = self._likelihood[slot.piece]
        piece, steady = rows.piece, rows.second_is_constant or rows.piece.information_tilts
        if slot.predictor > 0 or not piece.information_power or not rows.second or not steady:
            return 1
        if slot not in self._scales:
            logarithm = self._average(rows.second, rows.weights) * piece.information_power
            if piece.information_tilts:
                usual = np.log(np.average(rows.statistics[0], weights=rows.weights) or 1)
                power = self._average(rows.slots[2], rows.weights)
                logarithm = logarithm + (power * -1 + 2) * float(usual)
            self._scales[slot] = self._tape.node(logarithm).exp()
        return self._scales[slot]

    def _average(self, blocks: list[Block], weights: np.ndarray) -> Value:
        """Of a predictor over the rows, as far as its blocks are on the tape."""
        total: Value = 0
        for block in filter(self._values.is_known, blocks):
            columns, values = block.columns, self._values.coefficients(block)
            self.averaged.add(block.owner)
            if columns.names != (INTERCEPT,):
                ones = Dense((INTERCEPT,), np.ones((len(weights), 1)))
                means = cross(ones, columns, weights / weights.sum())
                values = (
                    self._tape.times(means, values) if values.size > 1 else values * means.item()
                )
            total = values + total
        return total

    def _informed(
        self, intake: _Intake, other: Block, factor: Value, size: int, so_far: Value
    ) -> Value:
        """An entry of I so far, plus Σ weight · x · (the other block's x)."""
        assert isinstance(other.columns, Indexed)
        constant, store = self._tape.adjustable(size)
        products = intake.columns.entries * other.columns.entries
        intake.sums.append(_RowSum(store, partial(_sum_by, intake.columns.index, size, products)))
        both = self._tape.fma(factor, self._values.multiplier(other), 0)
        return self._tape.fma(constant, both, so_far)

    def _pull(
        self, block: Block, blocks: list[Block], owners: Sequence[str], factor: Value
    ) -> tuple[Node, _Intake]:
        """The block's part of r: one matrix of sums, times 1 and the known coefficients."""
        tape, columns = self._tape, block.columns
        assert isinstance(columns, Indexed)
        size, sums, sparse_pulls, dense = len(columns.names), [], [], []
        for known in filter(self._values.is_known, blocks):
            if meetings := _sparse_meetings(columns, known.columns):
                places, from_weights = meetings
                pull, store = tape.sparse(size, places, self._values.coefficients(known) * factor)
                sums.append(_RowSum(store, from_weights))
                sparse_pulls.append(pull)
            else:
                dense.append(known)
        inputs = np.concatenate([[ONE], *(self._values.coefficients(b).places for b in dense)])
        pull, matrix = tape.dense(size, tape.gather(inputs) * factor)
        start = 1  # the matrix's first column is the response's
        for known in dense:
            end = start + len(known.columns.names)
            sums.append(_RowSum(matrix[:, start:end], partial(_against, columns, known.columns)))
            start = end
        intake = _Intake(columns, matrix[:, 0], sums)
        for other in blocks:
            if other.owner in owners or self._values.is_known(other):
                continue
            if _is_nested(other, columns):
                intake.nested = other
            else:
                intake.later.append(other)
        return sum(sparse_pulls, pull), intake

    # Tuning.

    def saved(self) -> Callable[[], None]:
        """A function that puts the approximations back as they are now."""
        intakes = [intake for own in self._intakes.values() for intake in own]
        stores = [intake.response for intake in intakes]
        stores += [each.store for intake in intakes for each in intake.sums]
        return restorer(stores)

    def _scales_at(self, program: Program, slot: Slot, points: np.ndarray) -> np.ndarray:
        if slot not in self._scales:
            return np.ones(len(points))
        return program.read(points, self._scales[slot].places)[:, 0]

    def linearised(
        self, program: Program, slot: Slot, points: np.ndarray, caution: float
    ) -> np.ndarray:
        """Each row's weight and response, over the scale that the tape multiplies them by."""
        shares = 1 / self._scales_at(program, slot, points) / len(points)
        exact = self._likelihood[slot.piece].gaussian and slot.predictor == 0
        rows = program.linearise(points, *slot, shares, 0 if exact else caution)
        rows[:, ~np.isfinite(rows).all(axis=0)] = 0.0
        return rows

    def retune(
        self, program: Program, spreads: dict[str, Node], points: np.ndarray, caution: float
    ) -> None:
        """Fit the sums at these points.

        `caution` keeps each row's weight above that multiple of its slope. Far from the mode, where
        a likelihood is nearly straight, that keeps the effects from overshooting.
        """

        def read(node: Node) -> np.ndarray:
            return program.read(points, node.places)

        updates: list[tuple[np.ndarray, np.ndarray]] = []
        for slot, intakes in self._intakes.items():
            scales = self._scales_at(program, slot, points)
            rows = self.linearised(program, slot, points, caution)
            for intake in intakes:
                weights, response = rows
                for block in intake.later:
                    mean = read(self._values.coefficients(block)).mean(axis=0)
                    response = response - weights * block.columns.times(mean)
                if intake.nested:
                    sds = read(spreads[intake.nested.owner])[:, 0]
                    for name in intake.nested.path:
                        sds = sds * read(self._values.by_name[name])[:, 0]
                    left = _left_by(intake.nested, weights, np.mean(sds**2 * scales))
                    weights, response = weights * left, response * left
                own = intake.columns
                total = _sum_by(own.index, len(own.names), own.entries, response)
                updates.append((intake.response, total))
                updates += [(each.store, each.from_weights(weights)) for each in intake.sums]
        # Only now, since the values read above depend on the sums.
        _assign(updates)


def _sum_by(index: np.ndarray, size: int, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight · value for each level. A row with no level has the value 0."""
    return np.bincount(np.maximum(index, 0), values * weights, size)


def _against(columns: Indexed, other: Dense | Indexed, weights: np.ndarray) -> np.ndarray:
    return cross(columns, other, -weights)


def _sparse_meetings(
    columns: Indexed, other: Dense | Indexed
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]] | None:
    """`_against` for the pairs of levels that share a row, and those pairs; if they are few."""
    cells_in_full = len(columns.names) * len(other.names)
    if not isinstance(other, Indexed) or cells_in_full <= _SMALL_MATRIX:
        return None
    width = np.int64(len(other.names))
    cell_of_row = np.maximum(columns.index, 0) * width + np.maximum(other.index, 0)
    cells, index = np.unique(cell_of_row, return_inverse=True)
    if _SPARSE_COST * len(cells) >= cells_in_full:
        return None
    from_weights = partial(_sum_by, index, len(cells), -columns.entries * other.entries)
    return np.column_stack(np.divmod(cells, width)), from_weights


def _is_nested(inner: Block, outer: Indexed) -> bool:
    """Whether `inner` is a group intercept, each of whose levels lies within one of `outer`'s."""
    columns = inner.columns
    if not isinstance(columns, Indexed) or columns.values is not None or outer.values is not None:
        return False
    parent = np.zeros(len(columns.names) + 1, dtype=np.int64)
    parent[columns.index] = outer.index
    finer = inner.random and len(columns.names) > len(outer.names)
    return finer and bool((parent[columns.index] == outer.index).all())


def _left_by(nested: Block, weights: np.ndarray, variance: float) -> np.ndarray:
    """The share of each row's information that is left once a nested effect has taken its own.

    That is 1 / (1 + I·variance), with the effect's own I. Weights here are over the tape's scale,
    so the variance has to be times that scale.
    """
    columns = nested.columns
    assert isinstance(columns, Indexed)
    information = _sum_by(columns.index, len(columns.names), columns.entries, weights)
    return 1 / (1 + information * variance)[columns.index]


def restorer(stores: list[np.ndarray]) -> Callable[[], None]:
    """A function that puts back what they hold now."""
    return partial(_assign, [(store, store.copy()) for store in stores])


def _assign(updates: list[tuple[np.ndarray, np.ndarray]]) -> None:
    for store, values in updates:
        store[...] = values
