"""Spreads one fill over the cores that this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tensorgen.arrays.memory import CGROUP
from tensorgen.values.arguments import Array
from tensorgen_server.interface import Cursor, IndexedCursor


def usable_cores(cgroup: Path = CGROUP) -> int:
    """The cores that the process may run on, or its container's quota rounded up, whichever is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class Team:
    """Threads that help whichever thread is filling."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pid = 0
        self._helpers: ThreadPoolExecutor | None = None

    def helpers(self) -> ThreadPoolExecutor:
        """The pool, started anew after a fork, which threads do not survive."""
        if self._helpers is None or self._pid != os.getpid():
            self._helpers, self._pid = ThreadPoolExecutor(self.size - 1, "tensorgen-cpu"), os.getpid()
        return self._helpers

    def close(self) -> None:
        """Ends the threads."""
        if self._helpers is not None and self._pid == os.getpid():
            self._helpers.shutdown()
        self._helpers = None


class SharedCursor(Cursor):
    """Cuts each fill into parts of at least `grain` elements, which the team's threads take one after another."""

    def __init__(self, cursor: IndexedCursor, team: Team, grain: int) -> None:
        self._cursor, self._team, self._grain = cursor, team, grain

    def fill(self, out: Array) -> int:
        cursor, team = self._cursor, self._team
        parts = min(out.size // self._grain, 8 * team.size)
        if parts < 2:
            return cursor.fill(out)
        length = -(-out.size // parts) + 1023 & -1024
        starts, position = iter(range(0, out.size, length)), cursor.position

        def work() -> None:
            for start in starts:
                cursor.compute(position + start, out[start : start + length])

        helping = [team.helpers().submit(work) for _ in range(min(parts, team.size) - 1)]
        try:
            work()
        finally:
            for helper in helping:
                if not helper.cancel():
                    helper.result()
        cursor.position += out.size
        return out.size

    def next_state(self) -> bytes | None:
        return self._cursor.next_state()
