"""Whitening a field's longest waves together, given the terms that they could stand in for.

Over the data, those waves are nearly the same as one another, as an intercept, or as another
field's. Only their sum is well known, so they cannot be whitened one by one as in `bases.py`. The
likelihood is taken as normal in them and in the coefficients recorded before them. Each set is then
whitened given those earlier ones, with the later sets integrated out.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from twopart.columns.matrices import Indexed
from twopart.posterior.approximations import Approximations, Slot
from twopart.posterior.program import Program
from twopart.posterior.values import BlockValues
from twopart.tape.tape import Node, Tape, Value
from twopart.terms import Block
from twopart.terms.recorder import Waves

_MOST_EARLIER = 600  # coefficients that a set is whitened given
_MOST_CROSSED = 400_000  # those × its own
_CHUNK = 8192  # rows

Scaled = list[tuple[Block, np.ndarray]]  # blocks, each with a multiplier for every row


@dataclass
class _Set:
    """Its pull is p = responses + crossed · (the earlier coefficients)."""

    waves: Waves
    earlier: dict[str, Node]  # by owner
    coefficients: Node
    information: np.ndarray
    responses: np.ndarray
    crossed: np.ndarray

    def on_rows(self, blocks: Scaled, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each row's slice, and the waves there."""
        at_nodes, total = self.waves.at_nodes, 0.0
        for block, multipliers in blocks:
            columns = block.columns.take(rows)
            assert isinstance(columns, Indexed)
            slices, nodes = np.divmod(columns.index, len(at_nodes))
            total = total + (multipliers[rows] * columns.entries)[:, None] * at_nodes[nodes]
        return slices, np.asarray(total)

    def fit(self, information: np.ndarray, crossed: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """From each slice's information, among its waves and with the earlier coefficients.

        Returns what integrating this set out takes from the information among those.
        """
        sizes, axes = np.linalg.eigh(information)  # rounding may have left some below 0
        information = (axes * np.maximum(sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
        precision, pulls = (
            np.eye(len(sds)) + information * np.outer(sds, sds),
            sds[:, None] * crossed,
        )
        slopes = np.linalg.solve(precision, pulls)
        # The slices share one factor, and each keeps its own slopes on the earlier coefficients.
        self.information[:] = information.mean(axis=0)
        self.crossed[:] = -np.concatenate(precision.mean(axis=0) @ slopes / sds[:, None])
        return np.concatenate(pulls).T @ np.concatenate(slopes)


class LongWaves:
    def __init__(self, tape: Tape, values: BlockValues, approximations: Approximations) -> None:
        self._tape, self._values, self._approximations = tape, values, approximations
        self._sets: dict[str, _Set] = {}

    @property
    def stores(self) -> list[np.ndarray]:
        """All that tuning changes."""
        return [x for s in self._sets.values() for x in (s.information, s.responses, s.crossed)]

    def _beside(self, waves: Waves) -> dict[str, Node]:
        """The coefficients so far that add to the same predictors, as many as there is room for."""
        found = {}
        for slots in self._approximations.added_together():
            blocks = [block for _, _, own in slots for block in own]
            for block in blocks if any(each.owner == waves.owner for each in blocks) else ():
                if block.owner in self._sets:
                    found[block.owner] = self._sets[block.owner].coefficients
                elif isinstance(node := self._values.by_name.get(block.owner), Node):
                    found[block.owner] = node
        ordered = sorted(found, key=lambda owner: found[owner].size)
        room = min(_MOST_EARLIER, _MOST_CROSSED // (waves.slices * waves.sds.size))
        fit = np.cumsum([found[owner].size for owner in ordered]) <= room
        return {owner: found[owner] for owner in ordered[: fit.sum()]}

    def whiten(self, waves: Waves) -> Node:
        """The coefficients, slice after slice. Their prior is added too."""
        tape, size, earlier = self._tape, waves.slices * waves.sds.size, self._beside(waves)
        places = [place for node in earlier.values() for place in node.places]
        shifts, crossed = tape.dense(size, tape.gather(places or tape.node(0.0).places))
        constant, responses = tape.adjustable(size)
        coefficients, information = tape.joint(tape.unknown(size), waves.sds, shifts + constant)
        stores = information, responses, crossed[:, : len(places)]
        self._sets[waves.owner] = _Set(waves, earlier, coefficients, *stores)
        return coefficients

    # Tuning.

    def responses_for(self, program: Program, point: np.ndarray) -> Callable[[], None]:
        """A function that moves the coordinates' origin to the coefficients that this point has."""

        def read(*nodes: Node) -> np.ndarray:
            return program.read(point, np.array([k for n in nodes for k in n.places], np.int64))[0]

        found = [
            (own, read(own.coefficients), read(own.waves.sds), read(*own.earlier.values()))
            for own in self._sets.values()
        ]

        @np.errstate(all="ignore")
        def move() -> None:
            for own, coefficients, sds, earlier in found:
                by_slice = coefficients.reshape(-1, len(sds))
                pulls = (by_slice @ own.information + by_slice / sds / sds).ravel()
                own.responses[:] = np.nan_to_num(pulls - own.crossed @ earlier, posinf=0, neginf=0)

        return move

    def _scaled_blocks(
        self, weights: dict[Slot, np.ndarray], typical: Callable[[Value], np.ndarray]
    ) -> Iterator[tuple[dict[str, Scaled], slice]]:
        """For some rows at a time, blocks by owner whose products are the information."""
        for slots in self._approximations.added_together():
            by_owner: dict[str, Scaled] = {}
            if not any(block.owner in self._sets for _, _, own in slots for block in own):
                continue
            for slot, sign, blocks in slots:
                scaled = weights[slot] * typical(self._approximations.scale(slot))
                roots = sign * np.sqrt(np.maximum(scaled, 0))
                for block in blocks:
                    multipliers = roots * typical(self._values.multiplier(block))
                    by_owner.setdefault(block.owner, []).append((block, multipliers))
            for at in range(0, len(roots), _CHUNK):
                yield by_owner, slice(at, min(at + _CHUNK, len(roots)))

    def _columns(self, owner: str, blocks: Scaled, rows: slice) -> np.ndarray:
        if owner not in self._sets:
            own = [by[rows, None] * block.columns.take(rows).dense() for block, by in blocks]
            return np.sum(own, axis=0)
        slices, waves = self._sets[owner].on_rows(blocks, rows)
        columns = np.zeros((len(waves), self._sets[owner].waves.slices, waves.shape[1]))
        columns[np.arange(len(waves)), slices] = waves
        return columns.reshape(len(waves), -1)

    def _products(
        self, spans: dict[str, np.ndarray], chunks: Iterator[tuple[dict[str, Scaled], slice]]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The information among the spans. For each other set, that of each slice's waves: with
        one another, and then with the spans."""
        width = sum(map(len, spans.values()))
        shared, sliced = np.zeros((width, width)), {}
        for owner in self._sets.keys() - spans.keys():
            waves = self._sets[owner].waves
            sliced[owner] = np.zeros((waves.slices, waves.sds.size, waves.sds.size + width))
        for blocks, rows in chunks:
            columns = np.zeros((rows.stop - rows.start, width))
            for owner in spans.keys() & blocks.keys():
                columns[:, spans[owner]] = self._columns(owner, blocks[owner], rows)
            shared += columns.T @ columns
            for owner in sliced.keys() & blocks.keys():
                slices, own = self._sets[owner].on_rows(blocks[owner], rows)
                for k in np.unique(slices):
                    some = slices == k
                    sliced[owner][k] += own[some].T @ np.hstack([own[some], columns[some]])
        return shared, sliced

    def retune(self, program: Program, points: np.ndarray, weights: dict[Slot, np.ndarray]) -> None:
        """`weights` are the rows', over their scale."""

        def typical(value: Value) -> np.ndarray:
            if not isinstance(value, Node):
                return np.full(1, value)
            return np.median(program.read(points, value.places), axis=0)

        # Each owner that some set is whitened given has a span of the shared information.
        sizes = {owner: node.size for s in self._sets.values() for owner, node in s.earlier.items()}
        places = np.split(
            np.arange(sum(sizes.values())), np.cumsum(list(sizes.values()), dtype=int)
        )
        spans = dict(zip(sizes, places, strict=False))
        shared, sliced = self._products(spans, self._scaled_blocks(weights, typical))
        for owner, own in reversed(self._sets.items()):
            size, given = own.waves.sds.size, [k for each in own.earlier for k in spans[each]]
            if owner in sliced:
                information, crossed = np.split(sliced[owner], [size], axis=2)
            else:
                by_slice = spans[owner].reshape(-1, size)
                information, crossed = (
                    shared[by_slice[..., None], by_slice[:, None]],
                    shared[by_slice],
                )
            sds = np.maximum(typical(own.waves.sds), 1e-100)
            with suppress(np.linalg.LinAlgError):  # far from the mode, they may have overflowed
                shared[np.ix_(given, given)] -= own.fit(information, crossed[..., given], sds)
