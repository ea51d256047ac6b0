"""A field's law given its parameters, and its draws at times and places that were not fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import k1

from twopart import limits
from twopart.terms.lattices import Lattice
from twopart.terms.sample import Sample
from twopart.terms.term import TermDraws, term_rng
from twopart.terms.times import Process

_SPARE_FIELDS = 256  # drawn once, and dealt out among the draws, for nodes beyond the lattice


def matern(distance: np.ndarray) -> np.ndarray:
    """The correlation, at a distance in ranges. It is 0.14 at 1."""
    scaled = np.maximum(np.sqrt(8) * distance, 1e-12)
    return np.minimum(scaled * k1(scaled), 1)


@dataclass(frozen=True)
class FieldLaw:
    lattice: Lattice
    process: Process
    times: np.ndarray  # the fitted ones, in order
    ranges: tuple[str, ...]  # the parameter of each axis

    @property
    def name(self) -> str:
        return self.process.name

    @property
    def sd(self) -> str:
        return f"sd({self.name})"

    def numbered(self, times: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's column. Those not fitted are numbered on, and listed with their times."""
        rows, columns = self.lattice.shape
        slices = np.minimum(np.searchsorted(self.times, times), len(self.times) - 1)
        index = (slices * rows + nodes[..., 0]) * columns + nodes[..., 1]
        new = (self.times[slices] != times) | ((nodes < 0) | (nodes >= (rows, columns))).any(axis=2)
        wanted = np.column_stack([np.broadcast_to(times, new.shape)[new], nodes[new]])
        listed, places = np.unique(wanted, axis=0, return_inverse=True)
        index[new] = len(self.times) * self.lattice.size + places.ravel()
        return index.astype(np.int32), listed

    def extended(
        self,
        sample: Sample,
        known: Mapping[float, np.ndarray],
        wanted: Iterable[float],
        rng: np.random.Generator,
    ) -> dict[float, np.ndarray]:
        """(node, draw) at each time."""
        sd, ranges = sample.flat[self.sd], [sample.flat[name] for name in self.ranges]
        return self.process.extended(
            known, wanted, sample.flat, lambda: sd * self.lattice.drawn(ranges, len(sd), rng)
        )


def _reflected(nodes: np.ndarray, count: int) -> np.ndarray:
    return count - 1 - np.abs(nodes % (2 * count - 2) - (count - 1))


class FieldDraws(TermDraws):
    def __init__(self, law: FieldLaw, new_nodes: np.ndarray, sample: Sample, seed: int) -> None:
        fitted = sample.flat_effects(law.name)
        super().__init__({law.name: fitted})
        self._law, self._sample, self._fitted = law, sample, len(fitted)
        if len(new_nodes):
            times = len(np.setdiff1d(new_nodes[:, 0], law.times))
            values = max(len(new_nodes), times * law.lattice.size) * sample.size
            limits.refuse_new_values(law.name, values)
            self._new = self._drawn(new_nodes, term_rng(seed, law.name))

    def unseen(self, owner: str, column: int) -> np.ndarray:
        return self._new[column - self._fitted]

    def _drawn(self, new_nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        law, lattice = self._law, self._law.lattice
        times, nodes = new_nodes[:, 0], new_nodes[:, 1:].astype(int)
        known = dict(zip(law.times, np.split(self.values[law.name], len(law.times)), strict=True))
        fields = law.extended(self._sample, known, times, rng)
        nearest = np.clip(nodes, 0, np.array(lattice.shape) - 1)
        places = np.ravel_multi_index(nearest.T, lattice.shape)
        values = np.array([fields[time][at] for time, at in zip(times, places, strict=True)])
        if (outside := (nodes != nearest).any(axis=1)).any():
            kept = self._correlations((nodes - nearest)[outside])
            fresh = self._fresh(times[outside], nodes[outside], rng)
            values[outside] = kept * values[outside] + np.sqrt(1 - kept**2) * fresh
        return values

    def _correlations(self, cells: np.ndarray) -> np.ndarray:
        """(node, draw). Beyond the lattice, a node is drawn given only the nearest one within."""
        distinct, places = np.unique(np.abs(cells), axis=0, return_inverse=True)
        axes = zip(distinct.T, self._law.lattice.axes, self._law.ranges, strict=True)
        along = [own[:, None] * axis.spacing / self._sample.flat[name] for own, axis, name in axes]
        return matern(np.hypot(*along)).astype(np.float32)[places.ravel()]

    def _fresh(self, times: np.ndarray, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values from the prior, for which nodes beyond the lattice borrow their mirror images."""
        law, flat, shape = self._law, self._sample.flat, self._law.lattice.shape
        ranges = [np.median(flat[name]) for name in law.ranges]
        images = np.ravel_multi_index(tuple(map(_reflected, nodes.T, shape)), shape)
        needed, places = np.unique(images, return_inverse=True)
        spare = law.lattice.drawn(ranges, _SPARE_FIELDS, rng)[needed]

        def noise() -> np.ndarray:
            return flat[law.sd] * spare[:, rng.integers(_SPARE_FIELDS, size=self._sample.size)]

        fields = law.process.extended({}, [law.times[0], *times], flat, noise)
        return np.array([fields[time][at] for time, at in zip(times, places, strict=True)])
