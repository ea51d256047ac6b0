"""Recording what NumPy code does to an array, so that a kernel can do the same within the cache.

A `Traced` stands for values that vary by row and draw. Whatever does not involve one is worked out
by NumPy as usual, and becomes a constant. Any use that cannot be recorded raises `Untraceable`.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from twopart.compiled.elementary import exp, expm1, log, log1p
from twopart.compiled.kernel import helper
from twopart.compiled.lanes import WIDTH, Pointer, load, store, where


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a × b + c, which is one step if `a` is traced."""
    return a.record(multiply_add, (a, b, c)) if isinstance(a, Traced) else a * b + c


_FUNCTIONS = (np.multiply, np.add, np.divide, np.exp, np.subtract, np.negative, np.minimum,
              np.maximum, np.expm1, np.log1p, np.log, np.less, np.where, multiply_add)  # fmt: skip
(MULTIPLY, ADD, DIVIDE, EXP, SUBTRACT, NEGATE, MINIMUM, MAXIMUM, EXPM1, LOG1P, LOG, LESS, WHERE,
 MULTIPLY_ADD, INPUT) = range(15)  # fmt: skip
_CODES: dict[Any, int] = {function: code for code, function in enumerate(_FUNCTIONS)}
_REWRITTEN: dict[Any, Callable[..., Any]] = {
    np.greater: lambda a, b: np.less(b, a),
    np.power: lambda x, power: x * x if power == 2 else np.exp(np.log(x) * power),
    np.clip: lambda x, least, most: np.minimum(np.maximum(x, least), most),
}


class Untraceable(TypeError):
    pass


class Traced(NDArrayOperatorsMixin):
    """`made` has all that share its inputs, in order, so that no step is recorded twice."""

    shape = ()

    def __init__(self, made: dict[Any, "Traced"], code: int, operands: tuple[Any, ...]) -> None:
        self.made, self.code, self.operands = made, code, operands

    def record(self, function: Any, operands: tuple[Any, ...]) -> "Traced":
        if function in _REWRITTEN:
            return _REWRITTEN[function](*operands)
        if function not in _CODES:
            raise Untraceable
        key = _CODES[function], *map(id, operands)
        return self.made.setdefault(key, Traced(self.made, _CODES[function], operands))

    def __array_ufunc__(self, function: Any, method: Any, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"dtype"}:
            raise Untraceable
        return self.record(function, operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        if options:
            raise Untraceable
        return self.record(function, operands)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable

    __bool__ = __array__


def floats(values: Any) -> Any:
    """`np.asarray`, for code that may be traced."""
    return values if isinstance(values, Traced) else np.asarray(values, dtype=float)


@helper
def take_step(code: int, a: Pointer, b: Pointer, c: Pointer, out: Pointer, count: int) -> None:
    """Each case has its own loop, so that the choice is made once."""
    lanes = range(0, count, WIDTH)
    if code == MULTIPLY_ADD:
        for i in lanes:
            store(out, i, load(a, i) * load(b, i) + load(c, i))
    elif code == MULTIPLY:
        for i in lanes:
            store(out, i, load(a, i) * load(b, i))
    elif code == ADD:
        for i in lanes:
            store(out, i, load(a, i) + load(b, i))
    elif code == DIVIDE:
        for i in lanes:
            store(out, i, load(a, i) / load(b, i))
    elif code == EXP:
        for i in lanes:
            store(out, i, exp(load(a, i)))
    elif code == EXPM1:
        for i in lanes:
            store(out, i, expm1(load(a, i)))
    elif code == LOG1P:
        for i in lanes:
            store(out, i, log1p(load(a, i)))
    elif code == LOG:
        for i in lanes:
            store(out, i, log(load(a, i)))
    else:
        for i in lanes:
            x, y = load(a, i), load(b, i)
            if code == SUBTRACT:
                store(out, i, x - y)
            elif code == NEGATE:
                store(out, i, -x)
            elif code == MINIMUM:
                store(out, i, where(x == x, where(x < y, x, y), x))  # either's NaN is kept
            elif code == MAXIMUM:
                store(out, i, where(x == x, where(x > y, x, y), x))
            elif code == LESS:
                store(out, i, where(x < y, 1.0, 0.0))
            else:
                store(out, i, where(x == 0.0, load(c, i), y))
