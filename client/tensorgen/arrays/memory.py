"""Finds how much memory this process can use, and tunes its allocator."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from tensorgen.arrays import cgroups


def memory_limit(proc: Path = cgroups.PROC) -> int:
    """Returns the machine's memory or the limit of the process's control groups, whichever is less."""
    machine = sys.maxsize
    with contextlib.suppress(AttributeError, ValueError, OSError):
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine, *(group.limit for group in cgroups.memory(proc))])


def available_memory(proc: Path = cgroups.PROC) -> int:
    """Returns the bytes that a new array can take now.

    A larger allocation may succeed, but the kernel may then kill the process while the array is being filled.
    """
    try:
        lines = (proc / "meminfo").read_text().splitlines()
    except OSError:
        return memory_limit(proc)
    kibibytes = sum(int(line.split()[1]) for line in lines if line.startswith(("MemAvailable:", "SwapFree:")))
    return min([kibibytes * 1024 or sys.maxsize, *(max(limit - used, 0) for limit, used in cgroups.memory(proc))])


def keep_freed_buffers(nbytes: int = 31 * 2**20) -> None:
    """Stops glibc from returning freed buffers to the kernel, only to fault them in again for the next call.

    glibc keeps free pages up to twice the largest block that the process has freed, so this allocates and frees a block
    of `nbytes`. A block over 32 MiB has no effect.
    """
    bytes(nbytes)
