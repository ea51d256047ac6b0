"""Recording arithmetic as data, so that a new formula or prior compiles nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from twopart.compiled.kernel import aligned_zeros
from twopart.compiled.lanes import WIDTH, padded
from twopart.tape import joint, single, structured
from twopart.tape import operations as op
from twopart.tape.places import share_places

Value: TypeAlias = Any  # a Node, a number or an array


@dataclass(eq=False)
class Node:
    """A scalar (size 1) or a vector in the workspace. Padding lanes hold harmless values."""

    tape: "Tape"
    at: int
    size: int
    logarithm: "Node | None" = None  # where it is already on the tape

    __array_ufunc__ = None  # NumPy leaves array × node to the node

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.at, self.at + self.size)

    def fma(self, factor: Value, addend: Value) -> Value:
        return self.tape.fma(self, factor, addend)

    def __add__(self, other: Value) -> Value:
        return self.fma(1, other)

    def __mul__(self, other: Value) -> Value:
        return self.fma(other, 0)

    def __sub__(self, other: Value) -> Value:
        return self.tape.fma(other, -1, self)

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, power: float) -> Value:
        """For the few powers that let one formula serve both nodes and arrays."""
        if power == 2:
            return self * self
        return {0.5: self.sqrt, -0.5: self.rsqrt}[power]()

    def exp(self) -> "Node":
        result = self.tape.apply(op.EXP, self)
        result.logarithm = self
        return result

    def log(self) -> "Node":
        self.logarithm = self.logarithm or self.tape.apply(op.LOG, self)
        return self.logarithm

    def rsqrt(self) -> "Node":
        return self.tape.apply(op.RSQRT, self)

    def sqrt(self) -> "Node":
        return self * self.rsqrt()

    def softplus(self) -> "Node":
        return self.tape.apply(op.SOFTPLUS, self)


def _is(value: Value, number: float) -> bool:
    return isinstance(value, int | float) and value == number


class Tape:
    def __init__(self) -> None:
        self.operations: list[tuple[int, ...]] = []
        self.dimension = 0  # of the points that the sampler moves
        self.size = 0  # of the computed values
        self.constants: list[np.ndarray] = []  # from offset 0 downward
        self._constant_size = 0
        self._numbers: dict[float, Node] = {}
        self._kept: list[np.ndarray] = []  # what operations hold the addresses of
        self.addressed: list[np.ndarray] = []  # places that are read by index
        self.work = 0  # vector operations in one pass, roughly
        self.node(0.0), self.node(1.0)

    def _emit(self, code: int, size: int, *fields: int, room: int = 1) -> Node:
        """`room` is how many vectors of this size the operation writes."""
        result, length = Node(self, self.size, size), padded(size)
        self.operations.append((code, result.at, length, *fields, *[0] * (6 - len(fields))))
        self.size += room * length
        self.work += 2 + length // WIDTH
        return result

    def room(self, size: int) -> Node:
        """A vector that no operation makes, for compiled code to work in."""
        self.size += padded(size)
        return Node(self, self.size - padded(size), size)

    def _address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def table(self, live: int) -> np.ndarray:
        """The operations as the interpreter reads them. The density needs the first `live`."""
        table = np.array(self.operations, dtype=np.int64)
        # To begin with, each derivative has the place of its value.
        table = np.hstack([table, table[:, [op.RESULT, *op.OPERANDS]]])
        share_places(table[:live], np.concatenate([[-1], *self.addressed]))
        return table

    def adjustable(self, size: int) -> tuple[Node, np.ndarray]:
        """A constant, and the zeros that hold it, which may be changed between runs."""
        store = np.zeros(padded(size))
        self.constants.append(store)
        self._constant_size += len(store)
        return Node(self, -self._constant_size, size), store[: size if size > 1 else WIDTH]

    def node(self, value: Value) -> Node:
        if isinstance(value, Node):
            return value
        if isinstance(value, int | float) and value in self._numbers:
            return self._numbers[value]
        constant, store = self.adjustable(np.size(value))
        store[:] = value
        self.constants[-1][len(store) :] = store[-1]
        if isinstance(value, int | float):
            self._numbers[value] = constant
        return constant

    def unknown(self, size: int = 1) -> Node:
        self.dimension += size
        return self._emit(op.SCALAR if size == 1 else op.VECTOR, size, self.dimension - size)

    def _combine(self, code: int, *operands: Value) -> Node:
        nodes = [self.node(each) for each in operands]
        masks = [op.IS_VECTOR if each.size > 1 else op.IS_SCALAR for each in nodes]
        size = max(each.size for each in nodes)
        room = 0 if code == op.SUM else 1
        return self._emit(code, size, *(each.at for each in nodes), *masks, room=room)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        """a × b + c"""
        if _is(a, 0) or _is(b, 0):
            return c
        if not isinstance(a, Node) and not isinstance(b, Node):
            a, b = a * b, 1
            if not isinstance(c, Node):
                return a + c
        if _is(c, 0) and (_is(a, 1) or _is(b, 1)):
            return b if _is(a, 1) else a
        return self._combine(op.FMA, a, b, c)

    def dot(self, left: Iterable[Value], right: Iterable[Value], start: Value = 0) -> Value:
        for a, b in zip(left, right, strict=True):
            start = self.fma(a, b, start)
        return start

    def apply(self, code: int, x: Node) -> Node:
        self.work += padded(x.size) // 2
        room = 2 if code == op.SOFTPLUS else 1  # it keeps its derivative beside its value
        return self._emit(code, x.size, x.at, room=room)

    def add(self, weight: Value, a: Value, b: Value = 1) -> None:
        """Add weight × a × b, summed over the elements, to the log density."""
        if not _is(weight, 0) and (isinstance(a, Node) or isinstance(b, Node)):
            size = max(self.node(a).size, self.node(b).size)
            weights, store = self.adjustable(size)
            store[:size] = weight  # the other lanes stay 0, so padding adds nothing
            self._combine(op.SUM, a, b, weights)

    def gather(self, places: Sequence[int] | np.ndarray) -> Node:
        index = np.full(padded(len(places)), places[-1], dtype=np.int32)
        index[: len(places)] = places
        live = len(places) if len(places) > 1 else WIDTH
        self.work += live // 2
        self.addressed.append(index)
        return self._emit(op.GATHER, len(places), 0, self._address(index), live)

    def _whole(self, result: Node) -> Node:
        return self.gather([result.at]) if result.size == 1 else result

    def dense(self, rows: int, x: Node) -> tuple[Node, np.ndarray]:
        """A matrix times x, and that matrix, as zeros to be filled in."""
        matrix = aligned_zeros(x.size * padded(rows)).reshape(x.size, -1)
        self.work += matrix.size // (2 * WIDTH)
        result = self._emit(op.DENSE, rows, x.at, self._address(matrix), x.size)
        return self._whole(result), matrix.T[:rows]

    def times(self, matrix: np.ndarray, x: Node) -> Node:
        result, store = self.dense(len(matrix), x)
        store[:] = matrix
        return result

    def sparse(self, rows: int, places: np.ndarray, x: Node) -> tuple[Node, np.ndarray]:
        """Likewise for a matrix whose entries are at these (row, column) pairs."""
        entries, pairs = np.zeros(len(places)), np.ascontiguousarray(places, dtype=np.int32)
        self.work += len(places)
        fields = x.at, self._address(entries), len(places), self._address(pairs)
        return self._whole(self._emit(op.SPARSE, rows, *fields)), entries

    def scan(self, a: Value, b: Value, c: Value, step: int) -> Node:
        """Each entry is c + a·y / (1 + b·y). y is the one before, or after if `step` is −1."""
        operands = [self.node(each) for each in (a, b, c)]
        size = operands[0].size
        result = self._emit(op.SCAN, size, *(each.at for each in operands), size, step)
        self.addressed.append(np.array([each.at for each in (*operands, result)]))
        self.work += 4 * size
        return result

    def single(self, information: Node, linear: Node, sd: Node) -> tuple[Node, Node]:
        """The effects of `single.py` from new coordinates; and their v, to be read only."""
        size, length = linear.size, padded(linear.size)
        real = self.node(1.0 * (np.arange(length - 2 * WIDTH, length) < size))
        mask = op.IS_VECTOR if sd.size > 1 else op.IS_SCALAR
        fields = information.at, linear.at, sd.at, mask, self.dimension, real.at
        self.dimension += size
        self.work += length // 2
        effects = self._emit(op.SINGLE, size, *fields, room=single.VECTORS)
        return effects, Node(self, effects.at + single.STANDARD * length, size)

    def whitened(self, x: Node, response: Node, gain: Node, shrinking: Node, sd: Node) -> Node:
        """sd · e, where e = (x + gain · response) · shrinking, and has a standard normal prior.

        The response is a constant, and `shrinking` has to be 0 in its padding. Nothing else may use
        x: if it is an unknown, it is read straight from the point, and never copied.
        """
        self.addressed.append(np.array([gain.at, shrinking.at, sd.at]))
        at, is_in_point = x.at, False
        for copying in [each for each in self.operations if each[:2] == (op.VECTOR, x.at)]:
            self.operations.remove(copying)
            at, is_in_point = copying[op.OPERANDS[0]], True
        places = (each.at for each in (response, gain, shrinking, sd))
        return self._emit(op.WHITENED, x.size, at, *places, is_in_point)

    def joint(self, x: Node, sds: Node, pulls: Node) -> tuple[Node, np.ndarray]:
        """The coefficients of `joint.py`, and their information, as zeros to be filled in."""
        size, information = sds.size, aligned_zeros(sds.size**2)
        fields = x.at, sds.at, pulls.at, self._address(information), size
        result = self._emit(op.JOINT, x.size, *fields, room=joint.VECTORS)
        self.size += joint.MATRICES * size**2 + 2 * size
        self.addressed.append(np.array([sds.at, pulls.at, result.at]))
        self.work += size**2 * (size // 4 + x.size // size) // WIDTH
        return result, information.reshape(size, size)

    def without_padding(self, x: Node) -> Node:
        if x.size == padded(x.size):
            return x
        mask, store = self.adjustable(x.size)
        store[:] = 1.0
        return x * mask

    def lattices(
        self,
        down: np.ndarray,
        across: np.ndarray,
        slices: list[Node],
        over: Node | None,
        at: np.ndarray,
    ) -> Node:
        """down · C · across for each slice's coefficients C, one after another.

        `over` has other values for each slice to take first, at these places of C.
        """
        table = np.zeros(8, dtype=np.int64)
        table[[structured.ROWS_OUT, structured.ROWS_IN]] = down.shape
        table[[structured.COLUMNS_IN, structured.COLUMNS_OUT]] = across.shape
        matrices = {structured.DOWN: down, structured.DOWN_T: down.T}
        matrices |= {structured.ACROSS: across, structured.ACROSS_T: across.T}
        for field, matrix in matrices.items():
            store = aligned_zeros(matrix.size)
            store[:] = matrix.ravel()
            table[field] = self._address(store)
        spare, nodes = self.room(len(down) * len(across)).at, len(down) * across.shape[1]
        address, places, results = self._address(table), self._address(at.astype(np.int64)), []
        for k, each in enumerate(slices):
            laid = (over.at + k * len(at), places, len(at)) if over else ()
            results.append(self._emit(op.LATTICE, nodes, each.at, address, spare, *laid))
        self.addressed.append(np.array([each.at for each in results]))
        products = len(across) * (down.size + nodes)
        self.work += len(slices) * products // (8 * WIDTH)
        return Node(self, results[0].at, nodes * len(slices))
