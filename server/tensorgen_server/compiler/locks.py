"""Lets one process compile a cache entry while the others that share the cache wait for it.

The lock only saves work: the cache stays correct when two processes write the same entry. So a process that cannot get
the lock goes on without it.

It is a POSIX record lock (`lockf`). The operating system releases it when its holder dies, and a forked child does not
inherit it, as it would inherit a `flock`. It does not exclude threads, but Numba's own lock does.
"""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from tensorgen_server.compiler import cache

_MAX_WAIT_SECONDS = 30.0
"""About ten times the longest compilation of a kernel. A holder that takes longer has probably been suspended."""

_POLL_SECONDS = 0.05

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def holding(entry: str) -> Iterator[None]:
    """Holds the lock of a cache entry during the block, if the lock can be had."""
    with contextlib.ExitStack() as stack:
        try:
            path = cache.folder() / "locks" / entry
            path.parent.mkdir(parents=True, exist_ok=True)
            _acquire(stack.enter_context(path.open("ab")), entry)
        except OSError as error:  # a read-only folder, or a file system without locks
            _log.debug("cannot lock %s: %s", entry, error)
        yield


def _acquire(file: BinaryIO, entry: str) -> None:
    if _try_lock(file):
        return
    _log.info("waiting for another process to compile %s", entry)
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while not _try_lock(file):
        if time.monotonic() > deadline:
            _log.info("stopped waiting for %s after %g s", entry, _MAX_WAIT_SECONDS)
            return
        time.sleep(_POLL_SECONDS)


def _try_lock(file: BinaryIO) -> bool:
    """Returns False if another process holds the lock."""
    if sys.platform == "win32":
        raise OSError("Windows has no POSIX locks")
    import fcntl

    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # POSIX allows either
        return False
    return True
