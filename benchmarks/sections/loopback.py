"""Over loopback, between two processes. Every side fills the same buffer, or for small tensors makes an array."""

from __future__ import annotations

import asyncio
import contextlib
import http.client
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from pyarrow import flight as arrow_flight

import tensorgen
from benchmarks.fleet.sockets import free_port
from benchmarks.measure import Row, Side, compare, medians, ratio_row
from benchmarks.peers import flight, local, raw_tcp
from benchmarks.processes import peer_server, tensorgen_server

_LARGE, _SHUFFLE, _SMALL = 2**27, 40_000_000, 1024
_CALLERS = 64
_CALLS_EACH = 50
_FLIGHT = "Arrow Flight with NumPy"


def rows() -> Iterator[Row]:
    http_address = f"127.0.0.1:{free_port()}"
    with (
        tensorgen_server(f"--http-listen={http_address}") as (address, _),
        peer_server("flight") as (flight_address, _),
        peer_server("raw_tcp") as (tcp_address, _),
        tensorgen.Client(address) as client,
        arrow_flight.connect(f"grpc://{flight_address}") as arrow,
    ):
        yield from _large(client, arrow, tcp_address)
        out = torch.from_numpy(np.empty(_SHUFFLE, np.int64))
        yield compare("randperm, 40M", partial(client.randperm, _SHUFFLE, seed=1, out=out), local.randperm(out), 5)
        yield from _small(client, partial(_small_from_flight, arrow))
        yield from _concurrent(address, client, partial(_small_from_flight, arrow))
        yield from _over_http(http_address, arrow)


def _over_http(address: str, arrow: Any) -> Iterator[Row]:
    """With Python's `http.client`, on one connection."""
    seeds, large = itertools.count(), np.empty(_LARGE, np.float32)

    def fetch(out: Any) -> None:
        connection.request("GET", f"/v1/uniform.bin?shape={out.size}&seed={next(seeds)}")
        if connection.getresponse().readinto(out.view(np.uint8)) != out.nbytes:
            raise RuntimeError("the response is short")

    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        peers = {_FLIGHT: partial(_small_from_flight, arrow)}
        yield compare("a 4 KiB tensor over HTTP", lambda: fetch(np.empty(_SMALL, np.float32)), peers, 3000)
        yield compare("512 MiB over HTTP", partial(fetch, large), {_FLIGHT: partial(flight.fetch, arrow, large)}, 15)


def _small_from_flight(arrow: Any) -> object:
    return flight.fetch(arrow, np.empty(_SMALL, np.float32))


def _large(client: tensorgen.Client, arrow: Any, tcp_address: str) -> Iterator[Row]:
    out = np.empty(_LARGE, np.float32)
    own = local.uniform(torch.from_numpy(out))
    peers: dict[str, Side] = {
        **{f"{name}, local": own[name] for name in ("MKL's ARS5", "NumPy", "`Tensor.uniform_`")},
        _FLIGHT: partial(flight.fetch, arrow, out),
        "ready bytes over raw TCP": partial(raw_tcp.fetch, tcp_address, out.view(np.uint8)),
    }
    ours, *times = medians(partial(client.uniform, _LARGE, seed=1, out=out), *peers.values(), rounds=15)
    for name, theirs in zip(peers, times, strict=True):
        yield ratio_row("float32 uniform, 512 MiB", ours, name, theirs)


def _small(client: tensorgen.Client, peer: Side) -> Iterator[Row]:
    """Every tensor has a new seed. The server caches the constants of a recipe that it has seen with another."""
    fresh = itertools.count(2)
    yield compare("a 4 KiB tensor", lambda: client.uniform(_SMALL, seed=next(fresh)), {_FLIGHT: peer}, 3000)
    yield compare(
        "the same, with bounds never seen", lambda: client.uniform(_SMALL, 0, next(fresh)), {_FLIGHT: peer}, 3000
    )
    yield _batches(client, "100 of 4 KiB in a batch", lambda: 1)
    yield _batches(client, "the same, each with bounds never seen", fresh.__next__)


def _concurrent(address: str, client: tensorgen.Client, peer: Side) -> Iterator[Row]:
    """The time for each call, when all callers share one client. Flight's `do_get` has no asyncio form."""
    seeds, async_client = itertools.count(), tensorgen.AsyncClient(address)

    def from_threads(call: Side) -> None:
        list(threads.map(lambda _: [call() for _ in range(_CALLS_EACH)], range(_CALLERS)))

    async def task() -> list[object]:
        return [await async_client.uniform(_SMALL, seed=next(seeds)) for _ in range(_CALLS_EACH)]

    async def from_tasks() -> None:
        await asyncio.gather(*(task() for _ in range(_CALLERS)))

    with ThreadPoolExecutor(_CALLERS) as threads, contextlib.closing(asyncio.new_event_loop()) as loop:
        times = medians(
            lambda: from_threads(lambda: client.uniform(_SMALL, seed=next(seeds))),
            lambda: loop.run_until_complete(from_tasks()),
            lambda: from_threads(peer),
        )
        loop.run_until_complete(async_client.close())
    threaded, tasks, theirs = (seconds / (_CALLERS * _CALLS_EACH) for seconds in times)
    for case, ours in (("threads", threaded), ("asyncio tasks", tasks)):
        yield ratio_row(f"4 KiB tensors from {_CALLERS} {case}, each", ours, f"{_FLIGHT}, {_CALLERS} threads", theirs)


def _batches(client: tensorgen.Client, case: str, high: Callable[[], int]) -> Row:
    rounds = 51
    batches = [[tensorgen.Uniform(_SMALL, 0, high()) for _ in range(100)] for _ in range(2 * rounds + 2)]
    together, apart = medians(
        lambda: client.batch(batches.pop()), lambda: [*map(client.fetch, batches.pop())], rounds=rounds
    )
    return ratio_row(case, together, "ours in 100 calls", apart)
