"""Sampling the coefficients of smooths and fields on the scale of their own posterior.

Such a term is a fixed basis times independent normal coefficients, whose sds depend on a few
parameters. Each coefficient is treated as if the data had observed it alone, with some information
I and a response y, and is whitened given those as `whitening.py` describes. A basis is never quite
orthogonal on the data, so y is not worked out from the rows. It is whatever puts the coordinates'
origin at the mode of all the coefficients together, which `retune` climbs to.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize

from twopart.columns.matrices import Dense
from twopart.posterior.approximations import Approximations, Slot, restorer
from twopart.posterior.program import Program
from twopart.posterior.values import BlockValues
from twopart.posterior.waves import LongWaves
from twopart.sampling.target import Target
from twopart.tape.tape import Node, Tape, Value
from twopart.terms import Block
from twopart.terms.recorder import Basis

_MOST_STEPS = 100  # of one climb; the next goes on from where it ended
_FLAT = 0.05  # the largest slope left in any coordinate
_LEAST_INFORMATION = 1e-100


@dataclass
class _Whitened:
    basis: Basis
    information: Node
    stores: dict[Slot, tuple[np.ndarray, list[Block]]]  # of the information from each slot
    responses: list[np.ndarray] = field(default_factory=list)  # a store for each slice
    coefficients: list[Node] = field(default_factory=list)
    innovations: list[Node] = field(default_factory=list)  # of linked slices
    share: list[Node] = field(default_factory=list)  # factors of a coefficient over its response


class Bases:
    def __init__(self, tape: Tape, values: BlockValues, approximations: Approximations) -> None:
        self._tape, self._values, self._approximations = tape, values, approximations
        self._sets: list[_Whitened] = []
        self.waves = LongWaves(tape, values, approximations)

    @property
    def in_use(self) -> bool:
        return any(each.stores for each in self._sets)

    # Recording.

    def whiten(self, basis: Basis) -> list[Node]:
        """The coefficients of each slice. Their prior is added too."""
        own = self._with_information(basis)
        responses, own.responses = map(
            list, zip(*(self._tape.adjustable(x.size) for x in basis.coordinates), strict=True)
        )
        linked = any(isinstance(link, Node) or link for link in basis.links)
        (self._linked if linked else self._independent)(own, responses)
        self._sets.append(own)
        return own.coefficients

    def _with_information(self, basis: Basis) -> _Whitened:
        """The slices share theirs, which saves a logarithm and a root for each."""
        tape, size = self._tape, basis.sds[0].size
        information, stores = tape.node(np.full(size, _LEAST_INFORMATION)), {}
        for slot, blocks in self._approximations.slots():
            if own := [block for block in blocks if block.owner == basis.owner]:
                constant, store = tape.adjustable(size)
                multiplier = self._values.multiplier(own[0])
                factor = tape.fma(multiplier * multiplier, self._approximations.scale(slot), 0)
                information, stores[slot] = tape.fma(constant, factor, information), (store, own)
        return _Whitened(basis, information, stores)

    def _independent(self, own: _Whitened, responses: list[Node]) -> None:
        tape, sd = self._tape, own.basis.sds[0]
        informed = sd * own.information
        shrinking = informed.fma(sd, 1).rsqrt()
        tape.add(len(responses), shrinking.log())
        gain, shrinking = informed * shrinking, tape.without_padding(shrinking)
        own.share = [gain, shrinking, sd]
        for x, response in zip(own.basis.coordinates, responses, strict=True):
            own.coefficients.append(tape.whitened(x, response, gain, shrinking, sd))

    def _linked(self, own: _Whitened, responses: list[Node]) -> None:
        """The recursions of `series.py`, with a whole slice for each step."""
        tape, basis, steps = self._tape, own.basis, []
        passed_information: Value = 0
        passed_pull: Value = 0
        for sd, link, response in reversed([*zip(basis.sds, basis.links, responses, strict=True)]):
            information = own.information + passed_information
            pull = own.information.fma(response, passed_pull)
            shrinking = (sd * information).fma(sd, 1).rsqrt()
            carried = shrinking * shrinking * link
            passed_information, passed_pull = information * carried * link, pull * carried
            steps.append((sd, link, information, pull, shrinking))
        previous: Value = 0
        for x, step in zip(basis.coordinates, reversed(steps), strict=True):
            sd, link, information, pull, shrinking = step
            expected = tape.fma(previous, link, 0)
            left = pull - information * expected
            own.innovations.append(innovation := (sd * shrinking).fma(left, x) * shrinking)
            tape.add(-0.5, innovation, innovation)
            tape.add(1, shrinking.log())
            own.coefficients.append(previous := sd.fma(innovation, expected))

    # Tuning.

    def saved(self) -> Callable[[], None]:
        stores = [store for own in self._sets for store, _ in own.stores.values()]
        responses = [store for own in self._sets for store in own.responses]
        return restorer([*stores, *responses, *self.waves.stores])

    def retune(self, target: Target, program: Program, points: np.ndarray, caution: float) -> None:
        used = {slot for own in self._sets for slot in own.stores}
        sums = ([slot for slot, _, _ in each] for each in self._approximations.added_together())
        slots = [slot for each in sums if used.intersection(each) for slot in each]
        linearised = self._approximations.linearised
        weights = {slot: linearised(program, slot, points, caution)[0] for slot in slots}
        origin = points.mean(axis=0)
        origin[target.core :] = 0
        move_origin = self.waves.responses_for(program, origin[None])
        self.waves.retune(program, points, weights)
        move_origin()
        for own in self._sets:
            for slot, (store, blocks) in own.stores.items():
                by_column = np.sum([_column_weights(block, weights[slot]) for block in blocks], 0)
                store[:] = own.basis.information(by_column)
        peak = _peak(target, points.mean(axis=0))
        found = [_responses(own, program, peak) for own in self._sets]
        self.waves.responses_for(program, peak)()
        # Only now, since what is read above depends on the responses.
        for own, responses in zip(self._sets, found, strict=True):
            for store, values in zip(own.responses, responses, strict=True):
                store[:] = np.where(np.isfinite(values), values, 0.0)


def _column_weights(block: Block, weights: np.ndarray) -> np.ndarray:
    """A row that lies between nodes shares its weight out among them."""
    columns = block.columns
    if isinstance(columns, Dense):
        return weights @ columns.values**2
    shares = np.abs(columns.entries) * weights
    return np.bincount(np.maximum(columns.index, 0), shares, len(columns.names))


def _peak(target: Target, point: np.ndarray) -> np.ndarray:
    """The highest point with the same core coordinates."""
    point, free = point[None].copy(), slice(target.core, target.dimension)

    def loss(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        point[0, free] = coordinates
        values, gradients = target.evaluate(point, gradient=True)
        return (-values[0], -gradients[0, free]) if np.isfinite(values[0]) else (1e100, coordinates)

    start, options = np.zeros_like(point[0, free]), {"maxiter": _MOST_STEPS, "gtol": _FLAT}
    with np.errstate(all="ignore"):
        point[0, free] = minimize(loss, start, jac=True, method="CG", options=options).x
    return point


def _responses(own: _Whitened, program: Program, peak: np.ndarray) -> np.ndarray:
    """At a mode the data pull as hard as the prior does: I·(y − coefficient) = the prior's pull."""

    def read(values: list[Value]) -> np.ndarray:
        places = np.concatenate([each.places for each in values])
        return program.read(peak, places).reshape(len(values), -1)

    basis = own.basis
    if own.share:
        with np.errstate(all="ignore"):
            return read(own.coefficients) / read(own.share).prod(axis=0)
    links = [read([each])[0] if isinstance(each, Node) else [each] for each in basis.links]
    with np.errstate(all="ignore"):
        pulls = read(own.innovations) / read(basis.sds)
        pulls[:-1] -= np.array(links)[1:] * pulls[1:]
        return read(own.coefficients) + pulls / read([own.information])
