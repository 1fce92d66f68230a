"""In-process, through `LocalClient`, with all the cores. All sides fill the same buffer, if they take one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.measure import Row, compare
from benchmarks.peers import local
from tensorgen_server import LocalClient
from tensorgen_server.cores import usable_cores

_N = 2**26


def rows() -> Iterator[Row]:
    client, threads, seeds = LocalClient(), usable_cores(), itertools.count()
    out, integers = torch.empty(_N), torch.empty(_N // 2, dtype=torch.int64)
    ours = partial(client.uniform, _N, seed=1, out=out)
    yield compare("float32 uniform, 2^26", ours, local.uniform(out, threads=threads), 15)
    yield compare("float32 normal, 2^26", partial(client.normal, _N, seed=1, out=out), local.normal(out, threads))
    ours = partial(client.linspace, -0.1, 1, _N, out=out)
    yield compare("float32 linspace, 2^26", ours, local.linspace(out, -0.1, 1), 15)
    ours = partial(client.randperm, len(integers), seed=1, out=integers)
    yield compare("randperm, 2^25", ours, local.randperm(integers), 3)
    yield compare(
        "16 uniform values from a new seed",
        lambda: client.uniform(16, seed=next(seeds)),
        {"`default_rng(seed).random(16)`": lambda: np.random.default_rng(next(seeds)).random(16)},
        20_000,
    )
