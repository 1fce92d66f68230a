"""The native profile on one core, beside the fastest peer. All sides fill the same buffer, if they take one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import tensorgen
from benchmarks.measure import Row, compare, medians, ratio_row, use_one_core
from tensorgen_server import LocalClient

_CACHED, _LARGE = 2**21, 2**25
_ROUNDS = 41


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    yield from _in_the_cache(client)
    yield from _in_memory(client)
    yield from _blocks(client)


def _in_the_cache(client: LocalClient) -> Iterator[Row]:
    import torch

    from benchmarks.peers import local

    for name, low, high in (
        ("float32", 0, 1),
        ("float32", -0.3, 0.4),
        ("float64", 0, 1),
        ("float64", -0.3, 0.4),
        ("bfloat16", 0, 1),
        ("float16", 0, 1),
        ("int32", 0, 50257),
        ("int64", 0, 50257),
    ):
        out = torch.empty(_CACHED, dtype=getattr(torch, name))
        ours = partial(client.uniform, _CACHED, low, high, seed=1, out=out)
        yield compare(f"{name} uniform on [{low}, {high})", ours, local.uniform(out, low, high), _ROUNDS)
    for name in ("float32", "float64", "bfloat16"):
        out = torch.empty(_CACHED, dtype=getattr(torch, name))
        ours = partial(client.normal, _CACHED, seed=1, out=out)
        yield compare(f"{name} normal", ours, local.normal(out), _ROUNDS)
    out, doubles = torch.empty(_CACHED), torch.empty(_CACHED, dtype=torch.float64)
    ours = partial(client.normal, _CACHED, low=-2, high=2, seed=1, out=out)
    yield compare("float32 truncated normal", ours, {"`trunc_normal_`": partial(torch.nn.init.trunc_normal_, out)})
    yield compare("the same, beside a plain float64 normal", ours, local.normal(doubles), _ROUNDS)
    ours = partial(client.linspace, -0.1, 1, _CACHED, out=out)
    yield compare("float32 linspace", ours, local.linspace(out, -0.1, 1), _ROUNDS)
    out = torch.empty(_CACHED, dtype=torch.int64)
    yield compare("randperm", partial(client.randperm, _CACHED, seed=1, out=out), local.randperm(out))


def _in_memory(client: LocalClient) -> Iterator[Row]:
    import torch

    from benchmarks.peers import local

    out, integers = torch.empty(_LARGE), torch.empty(_LARGE, dtype=torch.int64)
    yield compare("2^25: float32 uniform", partial(client.uniform, _LARGE, seed=1, out=out), local.uniform(out), 15)
    yield compare("2^25: float32 normal", partial(client.normal, _LARGE, seed=1, out=out), local.normal(out))
    ours = partial(client.linspace, -0.1, 1, _LARGE, out=out)
    yield compare("2^25: float32 linspace", ours, local.linspace(out, -0.1, 1), 15)
    yield compare("2^25: randperm", partial(client.randperm, _LARGE, seed=1, out=integers), local.randperm(integers), 3)


def _blocks(client: LocalClient) -> Iterator[Row]:
    shape, out = (10**6, 10**6 + 1), np.empty(64 * 2**18, np.float32)
    for recipe in (tensorgen.Uniform(shape, seed=1), tensorgen.Normal(shape, seed=1)):
        columns = partial(client.fetch, recipe, select=np.s_[: 2**18, 5:69], out=out.reshape(-1, 64))
        whole_rows = partial(client.fetch, recipe, select=np.s_[:16], out=out[: 16 * shape[1]].reshape(16, -1))
        ours, theirs = medians(columns, whole_rows)
        case = f"{recipe.operation}, an element in a block of 64 columns"
        yield ratio_row(case, ours / out.size, "ours in whole rows", theirs / (16 * shape[1]))
