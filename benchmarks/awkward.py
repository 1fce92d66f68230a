"""Callers that ask much of a small server. The benchmark times others beside them, and the tests bound its memory."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import grpc
import numpy as np

import tensorgen
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE

MAX_STREAMS = 8
FLAGS = f"--max-streams={MAX_STREAMS}", "--max-memory=128MiB"
PROCESS_BYTES, OPENCL_BYTES = 200 * 2**20, 200 * 2**20
BUDGET = PROCESS_BYTES + (128 + 6 * MAX_STREAMS) * 2**20
"""What docs/operations.md says to allow for those flags, with requests of up to 1 MiB."""
LARGE_REQUESTS_BUDGET = BUDGET + (10 * 32 + 3 * 128 // 2) * 2**20
"""The same with larger requests."""

Endings: TypeAlias = collections.Counter[str]
"""How many calls ended with each status code."""


@contextlib.contextmanager
def _method(address: str, name: str, **options: Any) -> Iterator[Any]:
    """A method that takes and gives bytes, on a connection of its own."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)], **options) as channel:
        grpc.channel_ready_future(channel).result(60)
        yield channel.unary_stream(f"/{SERVICE}/{name}")


def _ending(call: Any) -> str:
    with contextlib.suppress(grpc.RpcError):
        collections.deque(call, maxlen=0)
    return str(call.code().name)


def _send(address: str, name: str, raw: bytes, timeout: float = 120, times: int = 1, **options: Any) -> Endings:
    with _method(address, name, **options) as method:
        return Endings(_ending(method(raw, timeout=timeout)) for _ in range(times))


def _at_once(callers: int, caller: Callable[[], Endings]) -> Endings:
    with ThreadPoolExecutor(callers) as threads:
        return sum(threads.map(lambda _: caller(), range(callers)), Endings())


def _indexed(count: int, **fields: Any) -> pb.UniformRequest:
    indices = pb.IndexList(values=np.arange(count)[::-1].tolist())
    return pb.UniformRequest(shape=[2**40], seed=1, selection=pb.Selection(indices=indices), **fields)


def column(address: str) -> Endings:
    """a column of a `numpy` tensor of 131,072 x 16,000, timeout 0.5 s"""
    selection = pb.Selection(axes=[pb.AxisSelection(slice=pb.Slice()), pb.AxisSelection(index=0)])
    request = pb.UniformRequest(shape=[131072, 16000], dtype=pb.DTYPE_FLOAT32, profile=pb.PROFILE_NUMPY, seed=1)
    request.selection.CopyFrom(selection)
    return _send(address, "Uniform", request.SerializeToString(), timeout=0.5)


def _select(client: tensorgen.Client, indices: Any) -> Endings:
    client.uniform(2**40, seed=1, select=indices)
    return Endings(["OK"])


def crowd(address: str) -> Endings:
    """48 requests at once, of 4M indices each, from the SDK"""
    indices = np.arange(4_000_000)[::-1]
    with tensorgen.Client(address) as client:
        client.uniform(1)
        return _at_once(48, lambda: _select(client, indices))


def plain_crowd(address: str) -> Endings:
    """the same from plain gRPC clients, which do not try again"""
    raw = _indexed(4_000_000).SerializeToString()
    return _at_once(48, lambda: _send(address, "Uniform", raw))


def refusals(address: str) -> Endings:
    """60 of those in turn, each refused for the memory that its profile needs"""
    return _send(address, "Uniform", _indexed(4_000_000, profile=pb.PROFILE_NUMPY).SerializeToString(), times=60)


def new_connections(address: str) -> Endings:
    """48 at once of 1M indices from the SDK, each on a new connection"""
    indices = np.arange(1_000_000)[::-1]

    def call() -> Endings:
        with tensorgen.Client(address) as client:
            return _select(client, indices)

    return _at_once(48, call)


def queued_crowd(address: str) -> Endings:
    """200 at once of 1 MiB of indices, from plain gRPC clients"""
    raw = _indexed(130_000).SerializeToString()
    return _at_once(200, lambda: _send(address, "Uniform", raw))


def indices_by_seeds(address: str) -> Endings:
    """a batch item of 2^18 indices and 768 seeds"""
    item = pb.BatchItem(uniform=_indexed(2**18), seeds=range(768))
    return _send(address, "Batch", pb.BatchRequest(items=[item]).SerializeToString())


def strides_by_seeds(address: str) -> Endings:
    """a batch item of 4,096 seeds, each for `[::2]` of 2^15 `numpy` elements"""
    selection = pb.Selection(axes=[pb.AxisSelection(slice=pb.Slice(step=2))])
    request = pb.UniformRequest(shape=[2**15], profile=pb.PROFILE_NUMPY, selection=selection)
    item = pb.BatchItem(uniform=request, seeds=range(4096))
    return _send(address, "Batch", pb.BatchRequest(items=[item]).SerializeToString())


def empty_items(address: str) -> Endings:
    """a batch of 32 MiB of empty items"""
    return _send(address, "Batch", pb.BatchRequest(items=[pb.BatchItem()]).SerializeToString() * 2**24)


def wide_linspaces(address: str) -> Endings:
    """4,096 linspaces of 2^63-1 points over most of float64, timeout 0.5 s"""
    first = pb.Selection(axes=[pb.AxisSelection(index=0)])
    requests = (
        pb.LinspaceRequest(start=-1e308 / k, stop=1e308, num=2**63 - 1, dtype=pb.DTYPE_FLOAT64, selection=first)
        for k in range(1, 4097)
    )
    batch = pb.BatchRequest(items=[pb.BatchItem(linspace=request) for request in requests])
    return _send(address, "Batch", batch.SerializeToString(), timeout=0.5)


def compressed(address: str) -> Endings:
    """48 requests at once, each 32 MB of indices in 32 KB of gzip"""
    indices = pb.IndexList(values=[0] * 4_000_000)
    raw = pb.UniformRequest(shape=[9], seed=1, selection=pb.Selection(indices=indices)).SerializeToString()
    return _at_once(48, lambda: _send(address, "Uniform", raw, compression=grpc.Compression.Gzip))


@contextlib.contextmanager
def unread_streams(address: str) -> Iterator[list[tensorgen.Stream]]:
    """Takes every slot with a stream, and reads none."""
    with tensorgen.Client(address) as client, contextlib.ExitStack() as stack:
        recipes = (tensorgen.Uniform(2**26, seed=seed) for seed in range(MAX_STREAMS))
        yield [stack.enter_context(client.stream(recipe)) for recipe in recipes]


CALLERS = (
    column,
    crowd,
    plain_crowd,
    refusals,
    new_connections,
    queued_crowd,
    indices_by_seeds,
    strides_by_seeds,
    empty_items,
    wide_linspaces,
    compressed,
)
