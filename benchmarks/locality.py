"""What an order of samples costs a reader of shards, and how well it mixes them."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import ArrayLike

from tensorgen.values.arguments import Array


def shards_of(order: Array, sizes: ArrayLike) -> Array:
    """Returns the shard of each sample."""
    return np.searchsorted(np.cumsum(sizes), order, "right")


def opens_per_shard(shards: Array, cache: int) -> float:
    """Returns how often a shard is opened, on average, by a reader that keeps the most recently used ones open."""
    open_shard = functools.lru_cache(cache)(int)
    for shard in shards.tolist():
        open_shard(shard)
    return open_shard.cache_info().misses / np.unique(shards).size


def distinct_shards(shards: Array, length: int) -> Array:
    """Returns the number of different shards in each successive run of this many samples."""
    runs = np.sort(shards[: shards.size // length * length].reshape(-1, length))
    distinct: Array = 1 + np.count_nonzero(np.diff(runs), axis=1)
    return distinct
