"""In-process, through `LocalClient`. Each side makes a fresh array of 2^26 elements (shuffles: 40M), with all the
cores it likes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.measure import Row, compare, medians, ratio_row
from tensorgen_server import LocalClient

_N, _SHUFFLE = 2**26, 40_000_000


def rows() -> Iterator[Row]:
    client, generator = LocalClient(), np.random.default_rng(1)
    uniform, randperm = partial(client.uniform, _N, seed=1), partial(client.randperm, _SHUFFLE, seed=1)
    yield compare("float32 uniform", uniform, "NumPy's `random`", partial(generator.random, _N, np.float32), 2.5)
    for name in ("bfloat16", "float16", "float64"):
        theirs = partial(torch.rand, _N, dtype=getattr(torch, name))
        yield compare(f"{name} uniform", partial(uniform, dtype=name), "`torch.rand`", theirs, 2)
    ours = partial(uniform, 0, 50257, dtype="int64")
    yield compare("int64 uniform", ours, "`torch.randint`", partial(torch.randint, 50257, (_N,)), 2)
    yield compare("float32 normal", partial(client.normal, _N, seed=1), "`torch.randn`", partial(torch.randn, _N), 2)
    ours, theirs = partial(client.linspace, -0.1, 1, _N), partial(torch.linspace, -0.1, 1, _N)
    yield compare("float32 linspace, correctly rounded", ours, "`torch.linspace`", theirs, 1)
    # Memory that has lain free during torch's two seconds can cost a virtual machine far more to touch again.
    shuffle, ours = partial(torch.randperm, _SHUFFLE), partial(randperm, profile="torch")
    native, again, profiled, _, limit, peer = medians(
        randperm, randperm, ours, shuffle, partial(np.full, _SHUFFLE, 1), shuffle
    )
    yield ratio_row("randperm", native, "`torch.randperm`", peer, 15)
    yield ratio_row("the same, into memory just freed", again, "`torch.randperm`", peer)
    yield ratio_row("randperm", native, "`np.full`, also after torch", limit)
    yield ratio_row("`torch` profile, randperm", profiled, "`torch.randperm`", peer, 2.5)
    yield compare(
        "`torch` profile, uniform", partial(uniform, profile="torch"), "`torch.rand`", partial(torch.rand, _N), 5
    )
