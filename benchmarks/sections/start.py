"""The time until the first result, with an empty kernel cache and with a full one."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measure import Row, duration
from benchmarks.processes import tensorgen_server

_SHUFFLE = "import tensorgen_server; tensorgen_server.LocalClient().randperm(10**6, seed=1)"


def rows() -> Iterator[Row]:
    yield _row("`tensorgen serve`, until it is healthy", _serve)
    yield _row("a process that makes one embedded `randperm`", partial(_shuffle_on, ranks=1))
    yield _row("four such processes at once, with one cache", partial(_shuffle_on, ranks=4))


def _row(case: str, run: Callable[[], float]) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENSORGEN_CACHE_DIR"] = cache
        first = run()
        later = statistics.median(run() for _ in range(5))
    return Row(case, f"{duration(first)} the first time, then {duration(later)}")


def _serve() -> float:
    began = time.perf_counter()
    with tensorgen_server():
        return time.perf_counter() - began


def _shuffle_on(ranks: int) -> float:
    began = time.perf_counter()
    processes = [subprocess.Popen([sys.executable, "-c", _SHUFFLE], stderr=subprocess.DEVNULL) for _ in range(ranks)]
    statuses = [process.wait() for process in processes]
    if any(statuses):
        raise RuntimeError(f"the processes exited with {statuses}")
    return time.perf_counter() - began
