"""Over loopback, between two processes. Each side makes a fresh array, with all the cores it likes."""

from __future__ import annotations

from collections.abc import Iterator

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
        yield compare(
            "a 4 KiB tensor",
            lambda: client.uniform(_SMALL, seed=1),
            "Arrow Flight with NumPy",
            lambda: flight.fetch(arrow, _SMALL),
            1 / 1.3,
            rounds=3000,
        )
        for case, recipes, target in (
            ("100 of 4 KiB in a batch", [tensorgen.Uniform(_SMALL, seed=k) for k in range(100)], 20),
            ("the same, each with other bounds", [tensorgen.Uniform(_SMALL, 0, k + 1, seed=k) for k in range(100)], 20),
        ):
            yield _batch_row(client, case, list(recipes), target)


def _batch_row(client: tensorgen.Client, case: str, recipes: list[tensorgen.Recipe], target: float) -> Row:
    return compare(
        case, lambda: client.batch(recipes), "100 calls", lambda: list(map(client.fetch, recipes)), target, 51
    )
