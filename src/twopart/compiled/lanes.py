"""Eight doubles at a time, and raw pointers, as Numba types.

Kernels say what is vectorised instead of hoping that LLVM finds out: there are no alias checks
and no scalar remainder loops, which would dominate on a table of forty rows. LLVM splits the
lanes to suit the processor. Arithmetic, comparisons, `&`, `|` and `abs` work on lanes, mixed
freely with plain numbers. Every vector that a kernel reads is padded to a multiple of `WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

WIDTH = 8

Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Pointer: TypeAlias = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    pass


_lanes, _mask = _VectorType("lanes"), _VectorType("mask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES if kind == _lanes else _BITS)


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


@lower_cast(types.Number, _VectorType)
def _spread(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [value])


def _define(functions: list[Any], given: list[Any], result: Any, emit: Callable[..., Any]) -> None:
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, _: Any) -> Any:
            fits = all(a == given[0] or isinstance(a, types.Number) for a in arguments)
            return signature(result, *given) if fits and given[0] in arguments else None

    for function in functions:
        infer_global(function)(Template)
        lower_builtin(function, *given)(lambda _, builder, __, values: emit(builder, *values))


def _define_operators() -> None:
    pair = [_lanes, _lanes]
    # `contract` allows fused multiply-adds and nothing that would change infinities or NaN.
    for name, code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        _define(
            [getattr(operator, name), getattr(operator, "i" + name)],
            pair,
            _lanes,
            lambda b, x, y, code=code: getattr(b, code)(x, y, flags=["contract"]),
        )
    for name, code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        compare = getattr(operator, name)
        _define([compare], pair, _mask, lambda b, x, y, code=code: b.fcmp_ordered(code, x, y))
    _define([operator.and_], [_mask, _mask], _mask, lambda b, x, y: b.and_(x, y))
    _define([operator.or_], [_mask, _mask], _mask, lambda b, x, y: b.or_(x, y))
    _define([operator.neg], [_lanes], _lanes, lambda b, x: b.fneg(x))
    _define([abs], [_lanes], _lanes, lambda b, x: _call(b, "fabs", x))


_define_operators()


def _primitive(kind: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    return kind, lambda _, builder, __, values: emit(builder, *values)


def _vector_at(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _DOUBLES.as_pointer())


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _primitive(_lanes(_lanes), lambda b, x: x)


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    kind = _lanes(pointer, types.int64)
    return _primitive(kind, lambda b, p, i: b.load(_vector_at(b, p, i), align=8))


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, p: Any, i: Any, x: Any) -> None:
        builder.store(x, _vector_at(builder, p, i), align=8)

    return _primitive(types.void(pointer, types.int64, _lanes), emit)


@intrinsic
def gather(_: Any, pointer: Any, indices: Any, offset: Any) -> Any:
    """`pointer[indices[offset + lane]]` in each lane."""

    def emit(builder: Any, p: Any, index: Any, i: Any) -> Any:
        result = _DOUBLES(ir.Undefined)
        for lane in range(WIDTH):
            at = builder.load(builder.gep(index, [builder.add(i, i.type(lane))]))
            value = builder.load(builder.gep(p, [at]))
            result = builder.insert_element(result, value, _INDEX(lane))
        return result

    return _primitive(_lanes(pointer, indices, types.int64), emit)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Both sides are always computed; a NaN on the side not chosen does no harm."""
    return _primitive(_lanes(_mask, _lanes, _lanes), lambda b, m, x, y: b.select(m, x, y))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """For skipping a costly case that no lane needs."""
    packed = ir.IntType(WIDTH)
    return _primitive(
        types.boolean(_mask), lambda b, m: b.icmp_unsigned("!=", b.bitcast(m, packed), packed(0))
    )


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, x: Any) -> Any:
        for distance in (4, 2, 1):
            swap = ir.VectorType(_INDEX, WIDTH)([lane ^ distance for lane in range(WIDTH)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, swap))
        return builder.extract_element(x, _INDEX(0))

    return _primitive(types.float64(_lanes), emit)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _primitive(_lanes(_lanes), lambda b, x: _call(b, "sqrt", x))


@intrinsic
def shift_bits(_: Any, value: Any, places: Any) -> Any:
    """Each lane's bit pattern moved left by a literal number of places, or right if negative."""
    if not isinstance(places, types.IntegerLiteral):
        return None
    count = places.literal_value

    def emit(builder: Any, x: Any, _: Any) -> Any:
        move = builder.shl if count > 0 else builder.lshr
        bits = move(builder.bitcast(x, _INTEGERS), _INTEGERS([abs(count)] * WIDTH))
        return builder.bitcast(bits, _DOUBLES)

    return _primitive(_lanes(_lanes, places), emit)


@intrinsic
def with_exponent(_: Any, value: Any, power_of_two: Any) -> Any:
    """The fraction bits of `value` under the exponent bits of `power_of_two`."""

    def emit(builder: Any, x: Any, power: Any) -> Any:
        fraction = builder.and_(builder.bitcast(x, _INTEGERS), _INTEGERS([2**52 - 1] * WIDTH))
        return builder.bitcast(builder.or_(fraction, builder.bitcast(power, _INTEGERS)), _DOUBLES)

    return _primitive(_lanes(_lanes, _lanes), emit)


@intrinsic
def advance(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer `offset` elements further on."""
    return _primitive(pointer(pointer, types.int64), lambda b, p, i: b.gep(p, [i]))
