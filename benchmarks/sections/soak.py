"""100,000 mixed calls from 64 threads, each with its own connection. Every result is compared with LocalClient's."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tensorgen
from benchmarks.measure import Row, duration
from benchmarks.processes import tensorgen_server
from tensorgen import Linspace, Normal, Randperm, Uniform
from tensorgen_server import LocalClient

_CALLS, _WARM_UP, _CALLERS = 100_000, 20_000, 64


def _mix(seed: int) -> list[tuple[int, tensorgen.Recipe, Any]]:
    """(weight, recipe, selection)."""
    return [
        (30, Uniform(1024, seed=seed), None),
        (15, Normal((64, 64), seed=seed, dtype="bfloat16"), None),
        (15, Linspace(0, seed, 1000), None),
        (15, Randperm(10**12, seed=seed), np.s_[10**11 : 10**11 + 4096]),
        (10, Uniform((10**6, 10**6), seed=seed), np.s_[5:69, 7:135]),
        (8, Uniform(5000, seed=seed, profile="torch"), None),
        (5, Randperm(50_000, seed=seed, profile="numpy"), None),
        (2, Uniform(1_200_000, seed=seed), None),
    ]


def rows() -> Iterator[Row]:
    local, mix = LocalClient(), [case for seed in range(8) for case in _mix(seed)]
    cases = [(recipe, select, local.fetch(recipe, select=select).tobytes()) for _, recipe, select in mix]
    chooser = random.Random(0)

    def call(client: tensorgen.Client, share: list[Any]) -> list[float | None]:
        """Each call's seconds, or None where it failed or was wrong."""
        times: list[float | None] = []
        for recipe, select, expected in share:
            start = time.perf_counter()
            try:
                result, seconds = client.fetch(recipe, select=select), time.perf_counter() - start
                times.append(seconds if result.tobytes() == expected else None)
            except tensorgen.TensorgenError:
                times.append(None)
        return times

    with tensorgen_server() as (address, server), ThreadPoolExecutor(_CALLERS) as threads:
        clients = [tensorgen.Client(address, timeout=60, retry=tensorgen.Retry(rounds=1)) for _ in range(_CALLERS)]
        memory, times = [], []
        for count in (_WARM_UP, _CALLS):
            chosen = chooser.choices(cases, [weight for weight, _, _ in mix], k=count)
            shares = threads.map(call, clients, [chosen[caller::_CALLERS] for caller in range(_CALLERS)])
            times = [seconds for share in shares for seconds in share]
            memory.append(server.memory_info().rss)
    good = [seconds for seconds in times if seconds is not None]
    percentiles = statistics.quantiles(good, n=100)
    yield Row("errors and wrong results", str(len(times) - len(good)))
    yield Row("latency", f"p50 {duration(percentiles[49])}, p99 {duration(percentiles[98])}")
    growth = f"{memory[1] / memory[0] - 1:+.1%}, from {memory[0] >> 20} MiB"
    yield Row(f"server's memory growth after {_WARM_UP:,} calls of warm-up", growth)
