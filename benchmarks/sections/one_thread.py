"""Pinned to one core, 2^25 elements (torch's shuffles: 40M; the others': 4M). Beside torch, both sides reuse their
buffer; beside the other frameworks, both make a fresh array."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import tensorgen
from benchmarks.measure import Row, compare, medians, ratio_row
from tensorgen_server import LocalClient

_N, _SHUFFLE, _SMALL_SHUFFLE = 2**25, 40_000_000, 4_000_000


def rows() -> Iterator[Row]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before any framework sizes its thread pool
    client = LocalClient(threads=1)
    yield from _beside_torch(client)
    yield from _beside_others(client)
    yield from _blocks(client)


def _beside_torch(client: LocalClient) -> Iterator[Row]:
    import torch

    torch.set_num_threads(1)
    floats, integers = torch.empty(_N), torch.empty(_SHUFFLE, dtype=torch.int64)
    uniform = partial(client.uniform, _N, seed=1, out=floats)
    native, profiled, peer, limit = medians(uniform, partial(uniform, profile="torch"), floats.uniform_, floats.zero_)
    yield ratio_row("float32 uniform", native, "`Tensor.uniform_`", peer, 3)
    yield ratio_row("float32 uniform", native, "filling memory, the limit", limit)
    yield ratio_row("`torch` profile, uniform", profiled, "`Tensor.uniform_`", peer, 6)
    ours = partial(client.linspace, -0.1, 1, _N, out=floats)
    yield compare("float32 linspace", ours, "`torch.linspace`", partial(torch.linspace, -0.1, 1, _N, out=floats))
    yield compare("float32 normal", partial(client.normal, _N, seed=1, out=floats), "`Tensor.normal_`", floats.normal_)
    randperm, theirs = (
        partial(client.randperm, _SHUFFLE, seed=1, out=integers),
        partial(torch.randperm, _SHUFFLE, out=integers),
    )
    native, profiled, peer, limit = medians(randperm, partial(randperm, profile="torch"), theirs, integers.zero_)
    yield ratio_row("randperm", native, "`torch.randperm`", peer, 10)
    yield ratio_row("randperm", native, "filling memory, the limit", limit)
    yield ratio_row("`torch` profile, randperm", profiled, "`torch.randperm`", peer, 2.5)


def _beside_others(client: LocalClient) -> Iterator[Row]:
    import jax
    import paddle

    key, modern, legacy = jax.random.key(1), np.random.default_rng(1), np.random.RandomState(1)
    peers: dict[str, tuple[str, Callable[[], object] | None, Callable[[], object] | None]] = {
        "paddle": ("Paddle", lambda: paddle.uniform([_N], "float32", -1, 1), lambda: paddle.randperm(_SMALL_SHUFFLE)),
        "paddle-op": ("Paddle", lambda: paddle.uniform([_N], "float32", -1, 1, seed=1), None),
        "numpy": ("NumPy", lambda: modern.uniform(-1, 1, _N), lambda: modern.permutation(_SMALL_SHUFFLE)),
        "numpy-legacy": ("NumPy", lambda: legacy.uniform(-1, 1, _N), lambda: legacy.permutation(_SMALL_SHUFFLE)),
        "jax": (
            "JAX",
            lambda: jax.random.uniform(key, (_N,), minval=-1).block_until_ready(),
            lambda: jax.random.permutation(key, _SMALL_SHUFFLE).block_until_ready(),
        ),
    }
    for profile, (name, uniform, randperm) in peers.items():
        for operation, ours, theirs in (
            ("uniform", partial(client.uniform, _N, -1, 1, seed=1, profile=profile), uniform),
            ("randperm", partial(client.randperm, _SMALL_SHUFFLE, seed=1, profile=profile), randperm),
        ):
            if theirs is not None:
                yield compare(f"`{profile}` profile, {operation}", ours, name, theirs, 0.9, rounds=5)


def _blocks(client: LocalClient) -> Iterator[Row]:
    shape, out = (10**6, 10**6 + 1), np.empty(64 * 2**18, np.float32)
    for recipe in (tensorgen.Uniform(shape, seed=1), tensorgen.Normal(shape, seed=1)):
        columns = partial(client.fetch, recipe, select=np.s_[: 2**18, 5:69], out=out.reshape(-1, 64))
        whole_rows = partial(client.fetch, recipe, select=np.s_[:16], out=out[: 16 * shape[1]].reshape(16, -1))
        ours, theirs = medians(columns, whole_rows)
        case = f"{recipe.operation}, an element in a block of 64 columns"
        yield ratio_row(case, ours / out.size, "one in a block of rows", theirs / (16 * shape[1]), 0.5)
