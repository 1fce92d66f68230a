"""Over loopback, between two processes. Each side makes a fresh array, with all the cores it likes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from pyarrow import flight as arrow_flight

import tensorgen
from benchmarks.measure import Row, compare, medians, ratio_row
from benchmarks.peers import flight, raw_tcp
from benchmarks.processes import peer_server, tensorgen_server

_LARGE, _SHUFFLE, _SMALL = 2**27, 40_000_000, 1024


def rows() -> Iterator[Row]:
    with (
        tensorgen_server() as (address, _),
        peer_server("flight") as (flight_address, _),
        peer_server("raw_tcp") as (tcp_address, _),
        tensorgen.Client(address) as client,
        arrow_flight.connect(f"grpc://{flight_address}") as arrow,
    ):
        ours, local, streamed, wire = medians(
            lambda: client.uniform(_LARGE, seed=1),
            lambda: torch.rand(_LARGE),
            lambda: flight.fetch(arrow, _LARGE),
            lambda: raw_tcp.fetch(tcp_address, 4 * _LARGE),
            rounds=11,
        )
        case = "float32 uniform, 512 MiB"
        yield ratio_row(case, ours, "`torch.rand`, local", local, 2)
        yield ratio_row(case, ours, "Arrow Flight with NumPy", streamed, 1.25)
        yield ratio_row(case, ours, "raw TCP, the limit", wire)
        yield compare(
            "randperm, 40M",
            lambda: client.randperm(_SHUFFLE, seed=1),
            "`torch.randperm`, local",
            lambda: torch.randperm(_SHUFFLE),
            5,
        )
        yield from _small(client, partial(flight.fetch, arrow, _SMALL))


def _small(client: tensorgen.Client, peer: Callable[[], object]) -> Iterator[Row]:
    """Every tensor has a new seed. The server remembers its checks of a recipe that it has seen with another."""
    fresh, name = itertools.count(1), "Arrow Flight with NumPy"
    yield compare("a 4 KiB tensor", lambda: client.uniform(_SMALL, seed=next(fresh)), name, peer, 1 / 1.3, 3000)
    yield compare(
        "the same, with bounds never seen", lambda: client.uniform(_SMALL, 0, next(fresh)), name, peer, None, 3000
    )
    yield _batches(client, "100 of 4 KiB in a batch", [1] * 100, 20)
    yield _batches(client, "the same, with 100 different bounds", range(1, 101), None)


def _batches(client: tensorgen.Client, case: str, highs: Sequence[int], target: float | None) -> Row:
    rounds = 101
    batches = [[tensorgen.Uniform(_SMALL, 0, high) for high in highs] for _ in range(2 * rounds + 2)]
    return compare(
        case,
        lambda: client.batch(batches.pop()),
        "100 calls",
        lambda: [*map(client.fetch, batches.pop())],
        target,
        rounds,
    )
