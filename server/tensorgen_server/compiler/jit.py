"""Decorators for compiled functions, and the few instructions that Numba lacks."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir

from tensorgen_server.compiler import internals
from tensorgen_server.compiler.internals import intrinsic, llvm_call, types

_F = TypeVar("_F", bound=Callable[..., Any])

KERNELS: list[Any] = []
"""Every kernel that has been imported."""


def kernel(function: _F) -> _F:
    """Compiles a function that Python calls. It releases the GIL and is cached on disk."""
    name = f"{function.__module__.removeprefix('tensorgen_server.')}.{function.__name__}"
    KERNELS.append(internals.cached_dispatcher(function, name))
    return cast(_F, KERNELS[-1])


def helper(function: _F) -> _F:
    """Compiles a function that only kernels call.

    Numba compiles it again for each constant argument. For a large helper, pass `int(np.int64(2))` instead of `2`.
    """
    return cast(_F, internals.inner_dispatcher(function))


@functools.cache
def unchecked(dispatcher: _F) -> _F:
    """Returns a kernel's machine code, which must be called with exactly the annotated types.

    It skips Numba's check of the arguments' types, which takes as long as a small fill.
    """
    return cast(_F, cast(Any, dispatcher).compile(signature_of(dispatcher)))


def signature_of(dispatcher: Any) -> tuple[Any, ...]:
    """Returns the Numba types in a kernel's annotations."""
    hints = typing.get_type_hints(dispatcher.py_func, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _numba_type(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        return internals.parse_type(hint.__metadata__[0])
    if hasattr(hint, "_fields"):
        fields = typing.get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)
    if members := typing.get_args(hint):
        return types.BaseTuple.from_types([_numba_type(member) for member in members])
    return {int: types.int64, float: types.float64}[hint]


@intrinsic
def whole_vectors(_: Any, count: Any, lanes: Any) -> Any:
    """Rounds a count up to a multiple of a power of two. A loop over that many has no partial step to compile."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        count, lanes = arguments
        return builder.and_(builder.add(count, builder.sub(lanes, lanes.type(1))), builder.neg(lanes))

    return types.int64(types.int64, types.int64), emit


@intrinsic
def scratch(_: Any, length: Any, element: Any) -> Any:
    """Returns an uninitialised array on the stack, as in `scratch(LENGTH, np.int64)`. The length is a constant."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(element.instance_type, 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return internals.stack_array(context, builder, array_type, length.literal_value)

    return array_type(length, element), emit


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """Returns the upper half of the product of two 64-bit words, taken as unsigned."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetches an element's cache line for writing."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.gep(internals.data_of(context, builder, array, arguments[0]), [arguments[1]])
        write, keep, data = map(ir.IntType(32), (1, 3, 1))
        pointer = builder.bitcast(address, internals.BYTE_POINTER)
        llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, write, keep, data)

    return types.void(array, types.int64), emit
