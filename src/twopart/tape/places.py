"""Letting the derivatives of long vectors take turns in a few places, which stay in the cache.

The backward pass needs a vector's derivative only from the last operation that uses the vector
back to the one that made it. After that, its place is free for another of the same length.
"""

import numpy as np

from twopart.tape import operations as op

_LONG = 256  # shorter vectors are not worth the trouble


def _movable(table: np.ndarray, addressed: np.ndarray) -> dict[int, int]:
    """The length of each long vector, by its place. One that is read by index has to stay put."""
    long = table[(table[:, op.LENGTH] >= _LONG) & (table[:, op.CODE] != op.SUM)]
    return {
        at: length
        for at, length in long[:, [op.RESULT, op.LENGTH]].tolist()
        if not ((addressed >= at) & (addressed < at + length)).any()
    }


def _derivative_fields(operation: np.ndarray) -> range:
    """Those of an operation's fields for derivatives that it really uses."""
    code = operation[op.CODE]
    if code == op.SUM:  # three operands, and no result
        return range(op.SLOPES + 1, op.SLOPES + 4)
    if code in (op.FMA, op.SINGLE):
        return range(op.SLOPES, op.SLOPES + 4)
    from_point = code == op.WHITENED and operation[op.IS_IN_POINT]
    operands = 0 if from_point or code in (op.SCALAR, op.VECTOR, op.GATHER) else 1
    return range(op.SLOPES, op.SLOPES + 1 + operands)


def share_places(table: np.ndarray, addressed: np.ndarray) -> None:
    """Rewrite the derivatives' places in the table, walking it as the backward pass will."""
    lengths = _movable(table, addressed)
    if not lengths:
        return
    given: dict[int, int] = {}  # the place that each vector's derivative got
    free: dict[int, list[int]] = {length: [] for length in lengths.values()}
    for operation in table[::-1]:
        code, result = operation[op.CODE], operation[op.RESULT]
        for field in _derivative_fields(operation):
            if (vector := operation[field]) in lengths:
                if vector not in given:
                    spare = free[lengths[vector]]
                    given[vector] = spare.pop() if spare else vector
                operation[field] = given[vector]
        if code != op.SUM and result in lengths:
            free[lengths[result]].append(given[result])
