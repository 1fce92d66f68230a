"""How many cores this process can keep busy."""

from __future__ import annotations

import os
from pathlib import Path

from tensorgen.arrays import cgroups


def usable_cores(proc: Path = cgroups.PROC) -> int:
    """The cores that the process may run on, or its control groups' quota rounded up, whichever is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroups.cpu_quotas(proc)])
