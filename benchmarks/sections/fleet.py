"""More processes, more replicas, and a longer way. It needs root, iproute2 and h2load."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import re
import statistics
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import grpc
import numpy as np

import tensorgen
from benchmarks.fleet.names import named
from benchmarks.fleet.networks import distant, limited
from benchmarks.fleet.sockets import free_port
from benchmarks.measure import Row, compare, medians, ratio_row
from benchmarks.processes import tensorgen_server
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE

_SECONDS, _REPLICAS, _MEGABITS = 3, 4, 400


def rows() -> Iterator[Row]:
    with tensorgen_server() as (one, _), tensorgen_server("--processes=2") as (two, _):
        times = [(_load(two), _load(one)) for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    yield ratio_row("a call of 4 KiB under `h2load`, two processes", ours, "one process", theirs)
    yield from _split()
    yield _far()


def _load(address: str) -> float:
    """Seconds over calls. It runs for a time, since connections fall unevenly on processes."""
    request = pb.FetchRequest(uniform=pb.UniformRequest(shape=[1024])).SerializeToString()
    with tempfile.NamedTemporaryFile() as body:
        body.write(struct.pack(">BI", 0, len(request)) + request)
        body.flush()
        flags = f"-D{_SECONDS}", "-c32", "-m4", f"-d{body.name}", "-Hcontent-type: application/grpc", "-Hte: trailers"
        report = subprocess.check_output(["h2load", *flags, f"http://{address}/{SERVICE}/Fetch"], text=True)
    (received,) = re.findall(r"\((\d+)\) data", report)  # its own count would take a refusal for a success
    return _SECONDS * 4096 / int(received)


def _split() -> Iterator[Row]:
    recipe, port, out = tensorgen.Uniform(2**26, seed=1), free_port(), np.zeros(2**26, np.float32)
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(limited(number, _MEGABITS)) for number in range(_REPLICAS)]
        servers = [tensorgen_server(f"--listen={host.address}:{port}", host=host) for host in hosts]
        addresses = [stack.enter_context(server)[0] for server in servers]
        name = stack.enter_context(named(lambda: [host.address for host in hosts], port))

        def fetch(target: str | list[str]) -> None:
            with tensorgen.Client(target) as client:
                client.fetch(recipe, out=out)

        async def fetch_async() -> None:
            async with tensorgen.AsyncClient(addresses) as client:
                await client.fetch(recipe, out=out)

        sides: dict[str, Callable[[], None]] = {
            "in a list": partial(fetch, addresses),
            "behind a DNS name": partial(fetch, name),
            "in a list, with `AsyncClient`": lambda: asyncio.run(fetch_async()),
        }
        one, *times = medians(partial(fetch, addresses[0]), *sides.values(), rounds=3)
    for way, seconds in zip(sides, times, strict=True):
        yield ratio_row(f"256 MiB from {_REPLICAS} replicas {way}", seconds, "one replica", one)


def _far() -> Row:
    with (
        distant(0, 0.02) as host,
        tensorgen_server(host=host) as (address, _),
        tensorgen.Client(address) as client,
        grpc.insecure_channel(address) as channel,
    ):
        plain: Any = channel.unary_stream(f"/{SERVICE}/Uniform", pb.UniformRequest.SerializeToString)
        return compare(
            "a stream of 256 MiB, 20 ms away",
            lambda: collections.deque(client.stream(tensorgen.Uniform(2**26)), maxlen=0),
            {
                "a plain gRPC client, with no bound": lambda: collections.deque(
                    plain(pb.UniformRequest(shape=[2**26])), maxlen=0
                )
            },
        )
