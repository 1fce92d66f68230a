"""How one server behaves as tensors grow and callers multiply."""

from __future__ import annotations

import collections
import itertools
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import tensorgen
from benchmarks.measure import Row, duration, medians
from benchmarks.processes import peak_memory, tensorgen_server


def rows() -> Iterator[Row]:
    with tensorgen_server() as (address, server), tensorgen.Client(address) as client:
        for power in (7, 8, 9):
            recipes = tensorgen.Uniform(10**power, seed=1), tensorgen.Randperm(10**power, seed=1)
            uniform, randperm = medians(*(partial(_drain, client, recipe) for recipe in recipes), rounds=3)
            each = f"uniform {duration(uniform / 10**power)}, randperm {duration(randperm / 10**power)} an element"
            yield Row(f"streaming 10^{power} elements", f"{each}; server's peak {peak_memory(server) >> 20} MiB")
        yield _sampler(client)
        for callers in (1, 8, 64):
            large = _rate(address, callers, tensorgen.Uniform(2**22, seed=1), 128) * 2**24 / 1e9
            small = _rate(address, callers, tensorgen.Uniform(2**10, seed=1), 6400)
            yield Row(
                f"callers at once: {callers}", f"{large:.2f} GB/s of 16 MiB tensors; {small:,.0f} calls/s of 4 KiB"
            )


def _drain(client: tensorgen.Client, recipe: tensorgen.Recipe) -> None:
    collections.deque(client.stream(recipe), maxlen=0)


def _sampler(client: tensorgen.Client) -> Row:
    (first,) = medians(lambda: next(iter(tensorgen.Sampler(client, 10**12, seed=1, rank=3, world_size=8))))
    tracemalloc.start()
    collections.deque(itertools.islice(tensorgen.Sampler(client, 10**12, seed=1), 10**6), maxlen=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    case = "`Sampler`, n = 10^12"
    return Row(case, f"first index in {duration(first)}; {peak / 1e6:.1f} MB allocated at the peak")


def _rate(address: str, callers: int, recipe: tensorgen.Recipe, calls: int) -> float:
    """Calls a second, from threads that each have their own connection."""

    def call(client: tensorgen.Client) -> None:
        for _ in range(calls // callers):
            client.fetch(recipe)

    clients = [tensorgen.Client(address) for _ in range(callers)]
    with ThreadPoolExecutor(callers) as threads:
        (seconds,) = medians(lambda: list(threads.map(call, clients)), rounds=1)
    for client in clients:
        client.close()
    return calls / seconds
