"""The only module that imports Numba, and so the only one that uses its private names.

They can change in any minor release, which is why pyproject.toml caps Numba at the newest one that has been tested.
"""

from __future__ import annotations

import logging
import os
import pickle
from collections.abc import Callable
from typing import Any, cast

from tensorgen_server.compiler import cache, locks, portable, progress
from tensorgen_server.interrupts import deferred_interrupt

if portable.is_requested():
    portable.select_best_level()

import llvmlite
import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, sigutils
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.extending import intrinsic as numba_intrinsic
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

__all__ = ["types"]

BYTE_POINTER = cgutils.voidptr_t
copy_memory = cgutils.raw_memcpy
counting = cgutils.for_range_slice
members_of = cgutils.unpack_tuple
global_constant = cgutils.global_constant
numpy_dtype = as_dtype

# Without its runtime Numba cannot allocate, and so counts no references when an array is sliced in a hot loop.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CODE_SETTINGS = "OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE"

_log = logging.getLogger(__name__)

if hasattr(os, "register_at_fork"):  # a child that is forked while another thread compiles could never compile
    _lock = global_compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Cache:
    """Adapts our cache to the interface that Numba's dispatchers use."""

    cache_path = None  # only reported in a dispatcher's `stats`

    def __init__(self, name: str) -> None:
        self._name = name

    def entry(self, signature: Any, codegen: Any, level: str | None = None) -> str:
        settings = [str(getattr(numba.config, name, None)) for name in _CODE_SETTINGS]
        triple, name, features = codegen.magic_tuple()
        processor = (triple, level, "") if level else (triple, name, features)
        return cache.entry_name(self._name, signature, processor, numba.__version__, llvmlite.__version__, settings)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first refresh the context, which imports its whole library. Kernels link to none of that.
        stored = cache.load(self.entry(signature, context.codegen()))
        if stored is None:
            _log.info("compiling %s", self._name)
            return None
        try:
            return CompileResult._rebuild(context, *pickle.loads(stored))
        except Exception as error:
            _log.info("compiling %s again, since its cache entry does not load: %r", self._name, error)
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        (name, kind, (machine_code, _)), *rest = compiled._reduce()
        library = name, kind, (machine_code, _names_only(compiled.library))
        cache.save(self.entry(signature, compiled.codegen), dumps((library, *rest)))

    def flush(self) -> None:
        """Does nothing, since entries are never stale."""


def _names_only(library: Any) -> bytes:
    """Returns bitcode that defines the names of a library's functions, and nothing else.

    Numba would store the complete IR, to link it into compiled callers. Loading that takes 30 MiB for all the kernels.
    A kernel has no such callers, but Numba looks up only the functions whose names the bitcode defines.
    """
    module = ir.Module()
    for function in library.get_defined_functions():
        ir.GlobalVariable(module, ir.IntType(8), function.name).initializer = ir.IntType(8)(0)
    bitcode: bytes = binding.parse_assembly(str(module)).as_bitcode()
    return bitcode


def cached_dispatcher(function: Callable[..., Any], name: str) -> Any:
    """Wraps a function that is compiled, or loaded from our cache, when Python first calls it."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(name)
    # Numba fills its registries during the first compilations. An interrupted one leaves them broken for good.
    load_or_compile = deferred_interrupt()(dispatcher.compile)

    def compile_once(signature: tuple[Any, ...]) -> Any:
        entry = entry_of(dispatcher, signature)
        if signature in dispatcher.overloads or cache.load(entry) is not None:
            return load_or_compile(signature)
        # The wait is outside Numba's lock, so it delays neither Ctrl-C, nor a fork, nor other threads' kernels.
        with progress.status(f"compiling {name} for its first use"), locks.holding(entry):
            return load_or_compile(signature)

    def refuse_compiled_caller(*_: object) -> None:
        raise TypeError(f"only Python can call the kernel {name}, since its IR is not cached: call a helper instead")

    dispatcher.compile = compile_once
    dispatcher.get_call_template = refuse_compiled_caller
    return dispatcher


def inner_dispatcher(function: Callable[..., Any]) -> Any:
    """A function that is compiled into those that call it."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def entry_of(dispatcher: Any, signature: tuple[Any, ...], level: str | None = None) -> str:
    """Returns the name of a kernel's cache entry for these types, and for a portable level or this process's target."""
    with deferred_interrupt(), global_compiler_lock:  # a fork must not happen inside a call of LLVM
        name: str = dispatcher._cache.entry(signature, dispatcher.targetctx.codegen(), level)
    return name


def processor() -> tuple[str, frozenset[str]]:
    """Returns LLVM's name for the target processor, and the extensions that are enabled explicitly."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name, frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))


def parse_type(notation: str) -> Any:
    """Returns the Numba type for a notation such as `uint8[::1]`."""
    return sigutils.normalize_signature(f"({notation},)")[0][0]


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that is written as LLVM instructions."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(definition))


def llvm_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Calls one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_raise(context: Any, builder: Any, message: str) -> None:
    """Ends the block by raising NotImplementedError in the kernel's caller."""
    context.call_conv.return_user_exc(builder, NotImplementedError, (message,))


def data_of(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Returns the address of an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def zeroed(builder: Any, kind: Any) -> Any:
    """Returns the address of a zeroed value on the stack."""
    return cgutils.alloca_once(builder, kind, zfill=True)


def stack_array(context: Any, builder: Any, kind: Any, length: int) -> Any:
    """Returns an uninitialised array on the stack, aligned to a cache line."""
    item = context.get_data_type(kind.dtype)
    with builder.goto_entry_block():
        data = builder.alloca(item, length)
    data.align = 64
    array = context.make_array(kind)(context, builder)
    itemsize = context.get_abi_sizeof(item)
    shape = [cgutils.intp_t(length)]
    strides = [cgutils.intp_t(itemsize)]
    return populate_array(array, data, shape, strides, itemsize, None)._getvalue()
