"""Sampling group effects on the scale of their own posterior, level by level.

Effects u = L·v have a standard normal v. With a normal approximation to a level's likelihood
(information I, linear term r), v has precision P = 1 + LᵀIL = RRᵀ. The sampler moves z, with
v = R⁻ᵀ(R⁻¹Lᵀr + z). This is an exact change of variables whatever I and r are; good ones make z
nearly standard normal and free of the other parameters. r follows the coefficients and effects
already known, and both follow the dispersion and the coupling coefficients.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from twopart.design.matrices import Dense, Indexed, cross
from twopart.posterior.blocks import Block, Rows
from twopart.posterior.operations import ONE
from twopart.posterior.program import Program
from twopart.posterior.tape import Node, Tape, Value

_SMALL_MATRIX = 512


@dataclass
class _Link:
    """What one block of effects takes from one predictor of one factor."""

    columns: Indexed
    response: np.ndarray  # the store of the constant in r
    # Stores that hold a sum over rows, each with the function from the rows' weights to that sum.
    sums: list[tuple[np.ndarray, Any]]
    later: list[Block] = field(default_factory=list)  # taken at their mean
    nested: list[Block] = field(default_factory=list)  # integrated out


def _is_nested(inner: Block, outer: Indexed) -> bool:
    columns = inner.columns
    if not isinstance(columns, Indexed) or columns.values is not None or outer.values is not None:
        return False
    parent = np.zeros(len(columns.names) + 1, dtype=np.int64)
    parent[columns.index] = outer.index
    finer = isinstance(inner.owner, str) and len(columns.names) > len(outer.names)
    return finer and bool((parent[columns.index] == outer.index).all())


def _sum_by(index: np.ndarray, size: int, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(np.maximum(index, 0), values * weights, size)


def _against(columns: Indexed, other: Dense | Indexed, weights: np.ndarray) -> np.ndarray:
    return cross(columns, other, -weights)


class Whitening:
    def __init__(self, tape: Tape, factors: list[Rows]) -> None:
        self.tape, self.factors = tape, factors
        self.values: dict[Hashable, Value] = {}  # by owner, and by a coupling coefficient's name
        self.spreads: dict[Hashable, Node] = {}  # of group effects
        self._products: dict[tuple[Hashable, tuple[str, ...]], Node] = {}
        self._links: dict[tuple[int, int], list[_Link]] = {}
        self._scales: dict[int, Node] = {}

    def _multiplier(self, block: Block) -> Value:
        return reduce(lambda product, name: self.values[name] * product, block.path, 1)

    def coefficients(self, block: Block) -> Node:
        key = block.owner, block.path
        if key not in self._products:
            product = self.tape.fma(self.values[block.owner], self._multiplier(block), 0)
            self._products[key] = self.tape.node(product)
        return self._products[key]

    def _scale(self, position: int, slot: int) -> Value:
        rows = self.factors[position]
        power = rows.factor.information_power
        if slot or not power or not rows.constant_dispersion or not rows.slots[1]:
            return 1
        if position not in self._scales:
            self._scales[position] = (self.coefficients(rows.slots[1][0]) * power).exp()
        return self._scales[position]

    def _pull(self, columns: Indexed, known: list[Block], weight: Value) -> tuple[Node, _Link]:
        """The linear term: a constant, less what the known blocks already explain."""
        size, sums, scattered, dense = len(columns.names), [], [], []
        for block in known:
            other = block.columns
            if isinstance(other, Indexed) and size * len(other.names) > _SMALL_MATRIX:
                width = np.int64(len(other.names))
                cell = np.maximum(columns.index, 0) * width + np.maximum(other.index, 0)
                cells, index = np.unique(cell, return_inverse=True)
                if 6 * len(cells) < size * width:
                    places = np.column_stack(np.divmod(cells, width))
                    shift, store = self.tape.sparse(size, places, self.coefficients(block) * weight)
                    entries = -columns.entries * other.entries
                    sums.append((store, partial(_sum_by, index, len(cells), entries)))
                    scattered.append(shift)
                    continue
            dense.append(block)
        places = np.concatenate([[ONE], *(self.coefficients(block).places for block in dense)])
        pull, matrix = self.tape.dense(size, self.tape.gather(places) * weight)
        ends = np.cumsum([1, *(len(block.columns.names) for block in dense)])
        response, *stores, _ = np.split(matrix, ends, axis=1)
        for block, store in zip(dense, stores, strict=True):
            sums.append((store, partial(_against, columns, block.columns)))
        return sum(scattered, pull), _Link(columns, response[:, 0], sums)

    def _approximation(
        self, owners: Sequence[Hashable], size: int, mean: Value
    ) -> tuple[list[list[Value]], list[Value]]:
        tape = self.tape
        information: list[list[Value]] = [[0] * len(owners) for _ in owners]
        linear: list[Value] = [0] * len(owners)
        for position, rows in enumerate(self.factors):
            for slot, blocks in enumerate(rows.slots):
                own = [block for block in blocks if block.owner in owners]
                known = [block for block in blocks if block.owner in self.values]
                later = [block for block in blocks if block not in own and block not in known]
                for block in own:
                    assert isinstance(block.columns, Indexed)
                    columns, e = block.columns, owners.index(block.owner)
                    weight = tape.fma(self._scale(position, slot), self._multiplier(block), 0)
                    pull, link = self._pull(columns, known, weight)
                    self._links.setdefault((position, slot), []).append(link)
                    link.nested = [other for other in later if _is_nested(other, columns)][-1:]
                    link.later = [other for other in later if not _is_nested(other, columns)]
                    for other in own:
                        assert isinstance(other.columns, Indexed)
                        if (f := owners.index(other.owner)) <= e:
                            sums, store = tape.adjustable(size)
                            both = columns.entries * other.columns.entries
                            link.sums.append((store, partial(_sum_by, columns.index, size, both)))
                            factor = tape.fma(weight, self._multiplier(other), 0)
                            information[e][f] = tape.fma(sums, factor, information[e][f])
                            information[f][e] = information[e][f]
                    linear[e] = pull + linear[e]
        linear[0] = tape.fma(information[0][0], tape.fma(mean, -1, 0), linear[0])
        return information, linear

    def whiten(
        self, owners: Sequence[Hashable], size: int, root: list[list[Value]], mean: Value = 0
    ) -> list[Node]:
        """Define the owners' values as mean + root·v, and return v. Its prior is left to add."""
        tape, span = self.tape, range(len(owners))
        information, linear = self._approximation(owners, size, mean)
        columns = [[row[k] for row in root] for k in span]
        mixed = [[tape.dot(row, column) for row in information] for column in columns]
        lower: list[list[Value]] = [[] for _ in span]  # −R, below its diagonal
        inverses: list[Value] = []
        solved: list[Value] = []
        for i in span:
            row: list[Value] = []
            for j in range(i + 1):
                entry = tape.dot(columns[i], mixed[j], int(i == j))
                entry = tape.dot(row, lower[j], entry)
                if j < i:
                    row.append(tape.fma(entry, inverses[j], 0))
                    lower[i].append(tape.fma(row[j], -1, 0))
            inverses.append(entry.rsqrt() if isinstance(entry, Node) else entry**-0.5)
            pulled = tape.dot(lower[i], solved, tape.dot(columns[i], linear))
            solved.append(tape.fma(pulled, inverses[i], 0))
        shifted = [tape.unknown(size) + each for each in solved]
        v: list[Node] = []
        for i in reversed(span):
            v.insert(0, tape.dot([row[i] for row in lower[i + 1 :]], v, shifted[i]) * inverses[i])
        if isinstance(volume := reduce(lambda a, b: tape.fma(a, b, 0), inverses), Node):
            tape.add(1, volume.log())
        for owner, row in zip(owners, root, strict=True):
            self.values[owner] = tape.dot(row, v, mean)
        return v

    @property
    def active(self) -> bool:
        return bool(self._links)

    def saved(self) -> Callable[[], None]:
        """A function that puts the approximations back as they are now."""
        links = [link for own in self._links.values() for link in own]
        stores = [link.response for link in links] + [to for link in links for to, _ in link.sums]
        return partial(_assign, [(store, store.copy()) for store in stores])

    def retune(self, program: Program, points: np.ndarray, caution: float) -> None:
        """Fit the approximations at these points."""
        updates: list[tuple[np.ndarray, np.ndarray]] = []

        def read(node: Node) -> np.ndarray:
            return program.read(points, node.places)

        for (position, slot), links in self._links.items():
            scale = self._scales.get(position) if slot == 0 else None
            scales = read(scale)[:, 0] if scale else np.ones(len(points))
            careful = 0.0 if self.factors[position].factor.gaussian and not slot else caution
            both = program.linearise(points, position, slot, 1 / scales / len(points), careful)
            both[:, ~np.isfinite(both).all(axis=0)] = 0.0
            for link in links:
                weights, response = both
                for block in link.later:
                    response = response - weights * block.columns.times(
                        read(self.coefficients(block)).mean(axis=0)
                    )
                for block in link.nested:
                    assert isinstance(block.columns, Indexed)
                    spread = read(self.spreads[block.owner])[:, 0]
                    for name in block.path:
                        spread = spread * read(self.values[name])[:, 0]
                    child = block.columns
                    own = _sum_by(child.index, len(child.names), child.entries, weights)
                    kept = 1 / (1 + own * np.mean(spread**2 * scales))[child.index]
                    weights, response = weights * kept, response * kept
                size = len(link.columns.names)
                sums = _sum_by(link.columns.index, size, link.columns.entries, response)
                updates += [(link.response, sums), *((to, of(weights)) for to, of in link.sums)]
        _assign(updates)


def _assign(updates: list[tuple[np.ndarray, np.ndarray]]) -> None:
    for store, values in updates:
        store[...] = values
