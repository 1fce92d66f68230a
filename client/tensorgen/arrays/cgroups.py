"""Reads the limits of this process's Linux control groups, such as a container's or a Slurm job's."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROC = Path("/proc")


class Memory(NamedTuple):
    """The memory limit and usage of one control group, in bytes."""

    limit: int
    used: int
    """The usage without the page cache, which the kernel reclaims on demand."""


# For cgroup v2 and v1: the limit's file, the usage's file, and the page cache's rows of memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)
_QUOTA_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _folders(controller: str, proc: Path) -> Iterator[Path]:
    """Yields the folder of the process's own group and of each visible ancestor, since all their limits apply."""
    paths = {}  # by v1 controller; v2's is under ""
    for line in _lines(proc / "self/cgroup"):
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    for line in _lines(proc / "self/mountinfo"):
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        is_v1 = kind == "cgroup" and controller in options.split(",")
        own = paths.get(controller if is_v1 else "")
        if own is not None and (is_v1 or kind == "cgroup2") and own.is_relative_to(root):
            inside = own.relative_to(root)
            yield from (Path(mount_point, group) for group in (inside, *inside.parents))


def memory(proc: Path = PROC) -> Iterator[Memory]:
    """Yields each memory limit that applies."""
    for folder in _folders("memory", proc):
        for limit_file, usage_file, cache_rows in _MEMORY_FILES:
            limit = "".join(_lines(folder / limit_file))
            if limit.isdecimal():  # not absent, and not "max"
                rows = map(str.split, _lines(folder / "memory.stat"))
                cache = sum(int(amount) for name, amount in rows if name in cache_rows)
                usage = sum(map(int, _lines(folder / usage_file)))
                yield Memory(int(limit), max(usage - cache, 0))


def cpu_quotas(proc: Path = PROC) -> Iterator[int]:
    """Yields each CPU quota that applies, rounded up to a number of cores."""
    for folder in _folders("cpu", proc):
        for names in _QUOTA_FILES:
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)
