"""Compiles every imported kernel before the first call, so that no call has to wait."""

from __future__ import annotations

import importlib
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable

from tensorgen_server.compiler import cache, internals, portable
from tensorgen_server.compiler.jit import KERNELS, signature_of

_log = logging.getLogger(__name__)


def compile_kernels() -> None:
    """Compiles, or loads, each kernel for the types in its annotations."""
    for dispatcher in KERNELS:
        dispatcher.compile(signature_of(dispatcher))


def compile_in_child() -> None:
    """Has another process compile what the cache lacks, since compiling leaves over 100 MiB behind for good."""
    missing = [kernel for kernel in KERNELS if cache.load(internals.entry_of(kernel, signature_of(kernel))) is None]
    if missing:
        _log.info("compiling %d kernels", len(missing))
        child = _compile_modules({kernel.py_func.__module__ for kernel in missing}, {})
        if child.returncode:
            _log.warning("compiling in this process, since a child could not: %r", child.stderr[-300:])
        else:
            cache.in_memory.update(pickle.loads(child.stdout))


def cache_portably() -> None:
    """Caches every imported kernel for each portable level, even one that this processor could not run."""
    for level in portable.LEVELS:
        child = _compile_modules({kernel.py_func.__module__ for kernel in KERNELS}, portable.variables_for(level))
        if child.returncode:
            raise RuntimeError(f"cannot compile for {level}: {child.stderr[-300:]!r}")


def _compile_modules(modules: Iterable[str], variables: dict[str, str]) -> subprocess.CompletedProcess[bytes]:
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    command = [sys.executable, "-m", __name__, *modules]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)


if __name__ == "__main__":
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    for module in sys.argv[1:]:
        importlib.import_module(module)
    compile_kernels()
    pickle.dump(cache.in_memory, answer)
    answer.flush()
