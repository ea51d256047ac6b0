"""Compiling kernels once, and calling them by address.

A kernel is a C-callable function of pointers and numbers. It holds no interpreter lock, and
another kernel can be handed its address as plain data, so no combination needs compiling anew.
"""

import ctypes
import gc
import inspect
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from twopart.compiled.cache import PACKAGE, KernelFile
from twopart.errors import tell

DOUBLES = types.CPointer(types.float64)
INTEGERS = types.CPointer(types.int64)
DOUBLE, INTEGER = types.float64, types.int64

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_kernels: list["Kernel"] = []
_compiling = threading.RLock()


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A small function that is merged into the kernels that call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options, **_OPTIONS)(function)


class Kernel:
    """A compiled function. Arrays passed to it become pointers, which it does not check.

    A copy of a template is `named_after` the function that was put into it, and cached with that.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Any,
        named_after: Callable[..., Any] | None = None,
    ) -> None:
        self._function, self._signature = function, signature
        self._source = Path(inspect.getfile(named_after or function))
        if named_after:
            function.__qualname__ = f"{self._source.stem}{named_after.__name__}{function.__name__}"
        self._dtypes = [
            np.dtype(kind.dtype.name) if isinstance(kind, types.CPointer) else None
            for kind in signature.args
        ]
        _kernels.append(self)

    @cached_property
    def _file(self) -> KernelFile:
        # The package's own folder that holds it, or for outside code the one that it is in.
        parents = self._source.parents
        folder = next((each for each in parents if each.parent == PACKAGE), parents[0])
        return KernelFile(folder, f"{self._function.__qualname__}.{self._source.stem}")

    @property
    def _missing(self) -> bool:
        return "_compiled" not in vars(self) and self._file.read() is None

    @cached_property
    def _compiled(self) -> Any:
        signature = self._signature.args, self._signature.return_type
        compiled: Any = CFunc(self._function, signature, locals={}, options=dict(_OPTIONS))
        compiled._cache = self._file
        compiled.compile()
        return compiled

    @cached_property
    def address(self) -> int:
        with _compiling:
            if self._missing:
                compile_all()
            return int(self._compiled.address)

    @cached_property
    def _entry(self) -> Any:
        plain: dict[Any, Any] = {DOUBLE: ctypes.c_double, INTEGER: ctypes.c_int64, types.void: None}
        kinds = (self._signature.return_type, *self._signature.args)
        prototype = ctypes.CFUNCTYPE(*(plain.get(kind, ctypes.c_void_p) for kind in kinds))
        return prototype(self.address)

    def __call__(self, *arguments: Any) -> Any:
        passed = list(arguments)
        for position, (dtype, value) in enumerate(zip(self._dtypes, arguments, strict=True)):
            if dtype is not None:
                if value.dtype != dtype or not value.flags.c_contiguous:
                    raise TypeError(f"argument {position} must be a contiguous {dtype} array")
                passed[position] = value.ctypes.data
        return self._entry(*passed)


def kernel(signature: Any) -> Callable[[Callable[..., Any]], Kernel]:
    return lambda function: Kernel(function, signature)


def compile_all() -> None:
    """Compile every kernel defined so far, so that users wait once and not at each new family."""
    with _compiling:
        missing = [each for each in _kernels if each._missing]
        if missing:
            tell(
                "twopart: compiling the sampler for this machine. "
                "This happens once and takes under a minute."
            )
        # The compiler makes millions of objects. Collecting them would take a fifth of its time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            for each in missing:
                each._compiled  # noqa: B018
        finally:
            if collecting:
                gc.enable()


def _machine_type(context: Any, kind: Any) -> Any:
    return ir.VoidType() if kind == types.void else context.get_value_type(kind)


def caller(signature: Any) -> Any:
    """A function `call(address, (arguments…))` that kernels use to call a kernel of this kind."""

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
            result, *given = (
                _machine_type(context, kind) for kind in (signature.return_type, *signature.args)
            )
            function = builder.inttoptr(values[0], ir.FunctionType(result, given).as_pointer())
            passed = [builder.extract_value(values[1], i) for i in range(len(given))]
            return builder.call(function, passed)

        return signature.return_type(INTEGER, types.Tuple(signature.args)), emit

    return call


@intrinsic
def pointer_to(_: Any, address: Any, element: Any) -> Any:
    """An address that was stored as an integer, as a pointer to elements like `np.float64`."""
    kind = types.CPointer(element.instance_type)

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(INTEGER, element), emit


def aligned_zeros(count: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(count + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + count]
