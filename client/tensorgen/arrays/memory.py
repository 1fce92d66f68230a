"""How much memory this process can have."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from tensorgen.arrays import cgroups


def memory_limit(proc: Path = cgroups.PROC) -> int:
    """The machine's memory or the limit of the process's control groups, whichever is less."""
    machine = sys.maxsize
    with contextlib.suppress(AttributeError, ValueError, OSError):
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine, *(group.limit for group in cgroups.memory(proc))])


def available_memory(proc: Path = cgroups.PROC) -> int:
    """What a new array could take now. Allocating more may succeed, and the process be killed when it is filled."""
    try:
        lines = (proc / "meminfo").read_text().splitlines()
    except OSError:
        return memory_limit(proc)
    kibibytes = sum(int(line.split()[1]) for line in lines if line.startswith(("MemAvailable:", "SwapFree:")))
    return min([kibibytes * 1024 or sys.maxsize, *(max(limit - used, 0) for limit, used in cgroups.memory(proc))])


def keep_freed_buffers() -> None:
    """Stops glibc from handing every message's memory back to the kernel, to fault it in again for the next.

    Freeing one large block raises its mmap and trim thresholds for good; 32 MiB is the most that counts.
    """
    bytes(31 * 2**20)
