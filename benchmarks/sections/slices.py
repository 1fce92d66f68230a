"""Parts of a framework's tensor: jumping a twister, sharing it among threads, and sharing a shuffle."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import tensorgen
from benchmarks.measure import Row, compare, duration, medians
from tensorgen_server import LocalClient

_N, _SHUFFLED, _RANKS = 2**27, 2**25, 8
_RECIPES = (
    partial(tensorgen.Uniform, seed=1, profile="torch-exact"),
    partial(tensorgen.Normal, seed=1, profile="torch-exact"),
    partial(tensorgen.Uniform, seed=1, profile="paddle"),
    partial(tensorgen.Uniform, seed=1, profile="numpy-legacy"),
)


def rows() -> Iterator[Row]:
    one, two = LocalClient(threads=1), LocalClient(threads=2)
    for make in _RECIPES:
        recipe = make(_N)
        name, out = f"`{recipe.profile}` {recipe.operation}", np.empty(_N, recipe.dtype.dtype)
        yield Row(f"{name}: 16 elements at 10^15", duration(_far_slice(one, make(2**62))))
        ours = partial(two.fetch, recipe, out=out)
        yield compare(f"{name}: 2^27 on two threads", ours, {"ours on one": partial(one.fetch, recipe, out=out)})
    seeds = itertools.count()
    with ThreadPoolExecutor(_RANKS) as threads:

        def shards(ranks: int) -> object:
            recipe = tensorgen.Randperm(_SHUFFLED, seed=next(seeds), profile="torch")
            return list(threads.map(lambda rank: two.fetch(recipe, select=np.s_[rank::_RANKS]), range(ranks)))

        case = "eight ranks' shards of a new `torch` shuffle of 2^25"
        yield compare(case, partial(shards, _RANKS), {"ours for one rank": partial(shards, 1)})


def _far_slice(client: LocalClient, recipe: tensorgen.Recipe) -> float:
    """Each at a new position, so that no polynomial is remembered."""
    starts = iter(np.random.default_rng(hash(recipe) % 2**32).integers(10**15, 2 * 10**15, 99).tolist())
    return medians(lambda: client.fetch(recipe, select=range(start := next(starts), start + 16)))[0]
