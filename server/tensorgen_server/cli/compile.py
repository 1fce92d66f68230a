"""`tensorgen compile`."""

from __future__ import annotations

import importlib
import os
from argparse import Namespace
from collections.abc import Sequence

from tensorgen_server.compiler import cache, portable


def run(options: Namespace) -> int:
    """Compiles every kernel that the cache lacks, and prints where the cache is."""
    os.environ[portable.TARGET_VARIABLE] = options.cpu_target  # before Numba is imported
    importlib.import_module("tensorgen_server.backends.cpu")  # which imports every kernel
    from tensorgen_server.compiler import warm_up

    levels = portable.requested_levels()
    targets: Sequence[str | None] = levels or [None]
    for level in targets:
        if warm_up.missing_kernels(level):
            _check_writable()
            warm_up.fill_cache(level)
    if cache.in_memory:
        raise OSError(f"{cache.folder()}: {len(cache.in_memory)} kernels could not be written")
    print(f"the kernels for {' and '.join(levels) or 'this processor'} are in {cache.folder()}")
    return 0


def _check_writable() -> None:
    cache.folder().mkdir(parents=True, exist_ok=True)
    if not os.access(cache.folder(), os.W_OK):
        raise PermissionError(f"{cache.folder()}: the cache folder is not writable")
