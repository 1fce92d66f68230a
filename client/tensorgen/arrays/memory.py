"""How much memory this process can have."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def memory_limit(cgroup: Path = CGROUP) -> int:
    """The machine's memory or the container's limit, whichever is less."""
    limits = [sys.maxsize]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int((cgroup / name).read_text()))
    return min(limits)


def available_memory() -> int:
    """What a new array could take now. Allocating more may succeed, and the process be killed when it is filled."""
    try:
        lines = Path("/proc/meminfo").read_text().splitlines()
    except OSError:
        return memory_limit()
    kibibytes = sum(int(line.split()[1]) for line in lines if line.startswith(("MemAvailable:", "SwapFree:")))
    return min(kibibytes * 1024 or sys.maxsize, memory_limit())


def keep_freed_buffers() -> None:
    """Stops glibc from handing every message's memory back to the kernel, to fault it in again for the next.

    Freeing one large block raises its mmap and trim thresholds for good; 32 MiB is the most that counts.
    """
    bytes(31 * 2**20)
