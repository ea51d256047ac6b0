"""A Matérn field (ν = 1) as waves on a lattice of nodes, between which it is interpolated.

The field is a sum of products of a sine or cosine along each axis, up to the highest frequency
that the nodes can hold. Each product's coefficient is normal, with the field's spectral density
there as its variance. So the nodes' values are two small matrix products away from independent
coefficients, whatever the range.

Frequencies lie evenly, as for a period a little longer than the data, but ten times closer near 0.
That keeps the correlations right for ranges of up to several times the data's extent.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twopart.compiled.lanes import WIDTH
from twopart.tape.structured import ROW_BLOCK
from twopart.tape.tape import Node

_PERIOD = 1.2  # over the data's extent
_LEAST_GAP = 2  # cells between the last node and the first one's repeat
_CROWDING, _CROWDED = 0.9, 2.5  # how much closer the low frequencies lie, and about how many do


def _rounded_up(count: float, block: int) -> int:
    return block * math.ceil(count / block - 1e-9)


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    return a.fma(b, c) if isinstance(a, Node) else a * b + c


@dataclass(frozen=True)
class Axis:
    extent: float
    spacing: float
    block: int  # its nodes and its waves come in multiples of this
    on_nodes: bool = False  # whether the data lie on the nodes, as the plots of a trial do

    @property
    def _cells(self) -> int:
        return _rounded_up(self.extent / self.spacing, 1)

    @cached_property
    def nodes(self) -> int:
        return _rounded_up(self._cells + 1, self.block)

    def in_cells(self, along: np.ndarray) -> np.ndarray:
        """From the first node. Spare nodes are shared between the two ends."""
        return along / self.spacing + (self.nodes - 1 - self._cells) // 2

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies in radians a cell, and the share of the band that each stands for."""
        period = max(_PERIOD * self._cells, self.nodes - 1 + _LEAST_GAP)
        count = _rounded_up(period + 2 * _CROWDING * _CROWDED, self.block) // 2
        t = np.append(np.arange(count) + 0.5, count)
        spread = t - _CROWDING * _CROWDED * np.tanh(t / _CROWDED)
        slopes = 1 - _CROWDING / np.cosh(t / _CROWDED) ** 2
        return np.pi * spread[:-1] / spread[-1], np.pi * slopes[:-1] / spread[-1]

    @property
    def frequencies(self) -> np.ndarray:
        """Of each wave: a cosine, and then a sine."""
        return self._quadrature[0].repeat(2) / self.spacing

    @cached_property
    def passed(self) -> np.ndarray:
        """The share of each wave's variance that is left after interpolation, on average."""
        turns = self.frequencies * self.spacing
        return np.ones(len(turns)) if self.on_nodes else (2 + np.cos(turns)) / 3

    @cached_property
    def waves(self) -> np.ndarray:
        """(node, wave). Each is raised for what interpolation takes, and for its nearest alias."""
        turns, shares = (each.repeat(2) for each in self._quadrature)
        aliased = 1 + (turns / (2 * np.pi - turns)) ** 4
        sizes = np.sqrt(2 * shares / self.spacing * aliased / self.passed)
        offsets = np.arange(self.nodes) - (self.nodes - 1) / 2
        phases = np.pi / 2 * (np.arange(len(turns)) % 2)
        return sizes * np.cos(np.outer(offsets, turns) - phases)


class Lattice:
    def __init__(self, extent: list[float], spacing: list[float], on_nodes: list[bool]) -> None:
        self.down, self.across = map(Axis, extent, spacing, (ROW_BLOCK, WIDTH), on_nodes)
        self.axes = self.down, self.across
        self.shape = self.down.nodes, self.across.nodes
        self.size = math.prod(self.shape)

    def in_cells(self, placed: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [self.down.in_cells(placed[:, 0]), self.across.in_cells(placed[:, 1])]
        )

    @cached_property
    def squared_frequencies(self) -> list[np.ndarray]:
        """Of each coefficient, along each axis."""
        both = np.meshgrid(self.down.frequencies, self.across.frequencies, indexing="ij")
        return [each.ravel() ** 2 for each in both]

    def longest(self, count: int) -> np.ndarray:
        """The places of so many coefficients, those with the fewest turns in a cell."""
        down, across = self.squared_frequencies
        turns = down * self.down.spacing**2 + across * self.across.spacing**2
        return np.argsort(turns, kind="stable")[:count]

    def at_nodes(self, coefficients: np.ndarray) -> np.ndarray:
        """(node, coefficient): their waves."""
        down, across = np.divmod(coefficients, self.across.waves.shape[1])
        waves = self.down.waves[:, None, down] * self.across.waves[:, across]
        return waves.reshape(self.size, -1)

    def sds(self, down_range: Any, across_range: Any, sd: Any = 1) -> Any:
        """Of the coefficients. It takes numbers or tape nodes."""
        (down, across), add = self.squared_frequencies, _multiply_add
        # Folding the overall size in here spares a pass over the waves.
        inverse = (down_range * across_range * (sd * sd) * (1 / (8 * np.pi))) ** -0.5
        if down_range is across_range:
            falling = add(down_range**2 * inverse, (down + across) / 8, inverse)
        else:
            falling = add(across_range**2 * inverse, across / 8, inverse)
            falling = add(down_range**2 * inverse, down / 8, falling)
        return (falling**-0.5) ** 2

    def information(self, weights: np.ndarray) -> np.ndarray:
        """In each coefficient, on average over the times, from the rows' weight at each node."""
        at_nodes = weights.reshape(-1, *self.shape).mean(axis=0)
        down, across = (axis.waves**2 * axis.passed for axis in self.axes)
        # The data cover only some of each wave. Whitening for that share of it mixes best.
        return (weights > 0).mean() * (down.T @ at_nodes @ across).ravel()

    def drawn(self, ranges: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
        """(node, draw), from the prior with an sd of 1. Each axis has a range, or draws of one."""
        sds = self.sds(*(np.reshape(each, (-1, 1)) for each in ranges)).astype(np.float32)
        coefficients = sds * rng.standard_normal((count, sds.shape[1]), np.float32)
        down, across = (axis.waves.astype(np.float32) for axis in self.axes)
        nodes = down @ coefficients.reshape(count, down.shape[1], -1) @ across.T
        return np.ascontiguousarray(nodes.reshape(count, -1).T)


def corners(cells: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The four nodes around each point, (corner, point, axis), and their shares of it."""
    last = np.array(shape) - 1
    inside = (cells > -1e-6) & (cells < last + 1e-6)
    first = np.where(inside, np.clip(np.floor(cells), 0, last - 1), np.floor(cells))
    steps = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
    shares = np.where(steps, cells - first, 1 - (cells - first)).prod(axis=2)
    return first.astype(np.int32) + steps.astype(np.int32), shares
