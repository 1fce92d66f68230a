"""Compiles every imported kernel before the first call, so that no call has to wait."""

from __future__ import annotations

import concurrent.futures
import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

from tensorgen.arrays.memory import available_memory
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.compiler import cache, internals, portable, progress
from tensorgen_server.compiler.child import Child
from tensorgen_server.compiler.jit import KERNELS, signature_of
from tensorgen_server.cores import usable_cores

_MAX_CHILDREN = 8
"""More would not finish sooner: each child repeats Numba's set-up, and one child compiles all of the largest module."""

_BYTES_PER_CHILD = 512 * 2**20
"""A child that compiles every kernel peaks at about 400 MiB."""

_REFRESH_SECONDS = 0.2

_log = logging.getLogger(__name__)


def compile_kernels() -> None:
    """Loads each kernel into this process, for the types in its annotations. Compiles any that the cache lacks."""
    for kernel in KERNELS:
        kernel.compile(signature_of(kernel))


def missing_kernels(level: str | None = None) -> list[Any]:
    """Returns the kernels that the cache lacks for a portable level, or by default for this process's target."""
    return [kernel for kernel in KERNELS if cache.load(internals.entry_of(kernel, signature_of(kernel), level)) is None]


def fill_cache(level: str | None = None) -> None:
    """Compiles the missing kernels in child processes, in parallel.

    This process compiles none, since Numba never frees the memory that compiling takes. A level need not be one that
    this processor can run.

    Raises:
        OSError: A child could not start, or died.
    """
    kernels = missing_kernels(level)
    if not kernels:
        return
    modules = _by_module(kernels)
    count = min(max_children(), len(modules))
    text = f"compiling {len(kernels)} kernels" + (f" for {level}" if level else "")
    _log.info("%s", text, extra={"facts": {"processes": count}})
    waiting = iter(modules)
    done: list[Any] = []
    with contextlib.ExitStack() as stack:
        show = stack.enter_context(progress.bar(text, len(kernels)))
        variables = portable.variables_for(level) if level else {}
        children = [stack.enter_context(contextlib.closing(Child(variables))) for _ in range(count)]
        threads = stack.enter_context(concurrent.futures.ThreadPoolExecutor(count))
        for child in children:
            stack.callback(child.kill)  # after Ctrl-C, this ends the threads before the executor waits for them
        feeding = [threads.submit(_feed, child, waiting, done) for child in children]
        while concurrent.futures.wait(feeding, _REFRESH_SECONDS).not_done:
            show(len(done))
        for future in feeding:
            future.result()


def max_children() -> int:
    """Returns how many processes may compile at once, given the CPU quota, free memory and TENSORGEN_MAX_COMPILERS."""
    limit = os.environ.get("TENSORGEN_MAX_COMPILERS") or str(_MAX_CHILDREN)
    if not limit.isdecimal() or int(limit) < 1:
        raise InvalidArgument.about("TENSORGEN_MAX_COMPILERS", limit, "a whole number of at least 1")
    return max(min(int(limit), usable_cores(), available_memory() // _BYTES_PER_CHILD), 1)


def _by_module(kernels: list[Any]) -> list[list[Any]]:
    """Groups kernels into the units of work. Kernels of one module share helpers, which a process compiles once.

    The native operations are imported last and take longest. They go first, so that the children finish together.
    """
    modules: dict[str, list[Any]] = {}
    for kernel in kernels:
        modules.setdefault(kernel.py_func.__module__, []).append(kernel)
    return list(reversed(modules.values()))


def _feed(child: Child, waiting: Iterator[list[Any]], done: list[Any]) -> None:
    for module in waiting:
        for kernel in module:
            child.compile(kernel)
            done.append(kernel)
