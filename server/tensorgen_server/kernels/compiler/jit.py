"""Decorators for compiled functions, and the few instructions that Numba lacks."""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, sigutils, types
from numba.extending import intrinsic as numba_intrinsic
from numba.np.arrayobj import populate_array

from tensorgen_server.kernels.compiler.cache import KernelCache

_F = TypeVar("_F", bound=Callable[..., Any])

# Without its runtime Numba cannot allocate, and so counts no references when an array is sliced in a hot loop.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

KERNELS: list[Any] = []


def kernel(function: _F) -> _F:
    """Compiles a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(f"{function.__module__.partition('.kernels.')[2]}.{function.__name__}")
    KERNELS.append(dispatcher)
    return cast(_F, dispatcher)


def compile_kernels() -> None:
    """Compiles, or loads, every imported kernel for the types in its annotations, so that no call has to wait."""
    for dispatcher in KERNELS:
        hints = typing.get_type_hints(dispatcher.py_func, include_extras=True)
        dispatcher.compile(tuple(_numba_type(hint) for name, hint in hints.items() if name != "return"))


def _numba_type(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        return sigutils.normalize_signature(f"({hint.__metadata__[0]},)")[0][0]
    if hasattr(hint, "_fields"):
        fields = typing.get_type_hints(hint, include_extras=True).values()
        return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)
    if members := typing.get_args(hint):
        return types.BaseTuple.from_types([_numba_type(member) for member in members])
    return {int: types.int64, float: types.float64}[hint]


def helper(function: _F) -> _F:
    """Compiles a function that only kernels call."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator for functions written as LLVM instructions."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(definition))


def llvm_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Calls one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def scratch(_: Any, length: Any, element: Any) -> Any:
    """scratch(LENGTH, np.int64): an uninitialised array on the stack."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(element.instance_type, 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        with builder.goto_entry_block():
            data = builder.alloca(item, length.literal_value)
        data.align = 64
        array, itemsize = context.make_array(array_type)(context, builder), context.get_abi_sizeof(item)
        shape, strides = [cgutils.intp_t(length.literal_value)], [cgutils.intp_t(itemsize)]
        return populate_array(array, data, shape, strides, itemsize, None)._getvalue()

    return array_type(length, element), emit


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper half of the product of two 64-bit words, taken as unsigned."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks for an element's cache line, to be written soon."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        write, keep, data = map(ir.IntType(32), (1, 3, 1))
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, write, keep, data)

    return types.void(array, types.int64), emit
