"""The shard shuffle beside MosaicML's, pinned to one core."""

from __future__ import annotations

import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.locality import distinct_shards, opens_per_shard, shards_of
from benchmarks.measure import Row, duration, medians, use_one_core
from benchmarks.peers import mosaic
from tensorgen_server import LocalClient, Server

_WINDOW = 64
_ALGORITHMS = "py1e", "py1br"
_POSITIONS = 2**22


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    seeds = itertools.count()  # so that no call finds its tables cached
    sizes = np.random.default_rng(1).integers(25_000, 75_000, 2000)

    def first_index() -> object:
        return client.shard_shuffle(sizes, _WINDOW, seed=next(seeds), select=0)

    (ours,) = medians(first_index)
    for name in _ALGORITHMS:
        start = time.perf_counter()
        mosaic.shuffle(name, sizes, _WINDOW)
        theirs = time.perf_counter() - start
        yield Row("the first of 10^8 indices, 2,000 shards", duration(ours), f"`{name}`", duration(theirs))
    for name in _ALGORITHMS:
        yield Row(
            "memory for it", _peak(first_index), f"`{name}`", _peak(partial(mosaic.shuffle, name, sizes, _WINDOW))
        )
    small = sizes // 50
    own = _locality(shards_of(client.shard_shuffle(small, _WINDOW, seed=1), small))
    peers = {name: _locality(shards_of(mosaic.shuffle(name, small, _WINDOW), small)) for name in _ALGORITHMS}
    for case, figure in own.items():
        yield from (Row(case, figure, f"`{name}`", theirs[case]) for name, theirs in peers.items())
    yield from _many_shards(client, seeds)


def _many_shards(client: LocalClient, seeds: Iterator[int]) -> Iterator[Row]:
    sizes = np.random.default_rng(1).integers(0, 10**7, 200_000)
    block = np.s_[10**11 : 10**11 + _POSITIONS]

    def one_index() -> object:
        return client.shard_shuffle(sizes, _WINDOW, seed=next(seeds), select=block.start)

    with Server(backends="cpu") as server, server.client() as remote:
        first, first_remote, local_block, remote_block = medians(
            one_index,
            lambda: remote.shard_shuffle(sizes, _WINDOW, seed=next(seeds), select=block.start),
            partial(client.shard_shuffle, sizes, _WINDOW, seed=0, select=block),
            partial(remote.shard_shuffle, sizes, _WINDOW, seed=0, select=block),
        )
    yield Row("any one of 10^12 indices, 200,000 shards", f"{duration(first)}, {_peak(one_index)}")
    yield Row("then, positions a second", f"{_POSITIONS / local_block / 1e6:.0f}M")
    yield Row("the same two over gRPC", f"{duration(first_remote)}; {_POSITIONS / remote_block / 1e6:.0f}M")


def _locality(shards: np.typing.NDArray[np.int64]) -> dict[str, str]:
    opens = "; ".join(f"{opens_per_shard(shards, cache):.3g}" for cache in (_WINDOW + 8, _WINDOW + 32))
    return {
        "opens of each shard, with a cache of 72; of 96": opens,
        "different shards in 64 samples": f"{distinct_shards(shards, _WINDOW).mean():.1f}",
    }


def _peak(call: Callable[[], object]) -> str:
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{peak / 1e6:,.1f} MB"
