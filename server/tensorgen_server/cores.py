"""Counts the cores that this process can use."""

from __future__ import annotations

import os
from pathlib import Path

from tensorgen.arrays import cgroups


def usable_cores(proc: Path = cgroups.PROC) -> int:
    """Returns the size of the process's CPU affinity, or its control groups' quota rounded up, whichever is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroups.cpu_quotas(proc)])
