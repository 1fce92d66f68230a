"""What a training job draws, pinned to one core. All sides fill the same buffer, if they take one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measure import Peers, Row, compare, duration, medians, use_one_core
from benchmarks.peers import mkl
from tensorgen_server import LocalClient

_N, _DRAWS, _POSITIONS, _FAR = 2**25, 2**22, 2**20, 10**12


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    yield from _beside_torch(client)
    yield from _choices(client)
    yield from _without_replacement(client)
    yield from _mixtures(client)


def _beside_torch(client: LocalClient) -> Iterator[Row]:
    import torch

    torch.set_num_threads(1)
    for name in ("bool", "float32", "int32"):
        out = torch.empty(_N, dtype=getattr(torch, name))
        ours = partial(client.bernoulli, _N, 0.3, seed=1, out=out)
        peers: Peers = {
            "`Tensor.bernoulli_`": partial(out.bernoulli_, 0.3),
            **(mkl.bernoulli(out.numpy(), 0.3) if name == "int32" else {}),
        }
        yield compare(f"{name} Bernoulli, 2^25", ours, peers)
    forward = partial(client.randperm, _N, seed=1, out=torch.empty(_N, dtype=torch.int64))
    yield compare("inverse randperm, 2^25", partial(forward, inverse=True), {"the forward one": forward})


def _choices(client: LocalClient) -> Iterator[Row]:
    """The weights are new in each call, so that our side checks them and makes its table each time, as NumPy does."""
    rng = np.random.default_rng(1)
    for classes in (1000, 10**6):
        weights = rng.random(classes)
        scales = itertools.count(1)

        def ours(weights: np.typing.NDArray[np.float64] = weights, scales: Iterator[int] = scales) -> object:
            return client.choice(_DRAWS, weights * next(scales), seed=1)

        theirs = partial(rng.choice, classes, _DRAWS, p=weights / weights.sum())
        yield compare(f"2^22 choices of {classes:,} classes", ours, {"NumPy's `choice(p=)`": theirs})


def _without_replacement(client: LocalClient) -> Iterator[Row]:
    import torch

    weights = torch.rand(10**6)
    seeds = itertools.count()
    for draws in (100, 10**6):

        def ours(draws: int = draws) -> object:
            return client.choice(draws, weights, replace=False, seed=next(seeds))

        theirs = partial(torch.multinomial, weights, draws)
        yield compare(f"{draws:,} of 10^6 classes, without replacement", ours, {"`torch.multinomial`": theirs})


def _mixtures(client: LocalClient) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    sizes, weights = rng.integers(1, 10**9, 2000), rng.random(2000)
    mixture = partial(client.mixture, 2 * _FAR, sizes, seed=1)
    first, block = medians(
        lambda: mixture(rng.random(2000), select=_FAR),
        partial(mixture, weights, select=np.s_[_FAR : _FAR + _POSITIONS]),
    )
    yield Row("a new mixture of 2,000 sources, position 10^12", duration(first))
    yield Row("then 2^20 positions", duration(block))
    schedule = dict(zip(range(0, _FAR, _FAR // 1000), rng.random((1000, 100)), strict=True))
    seeds = itertools.count()
    (first,) = medians(lambda: client.mixture(2 * _FAR, sizes[:100], schedule, seed=next(seeds), select=_FAR))
    yield Row("a new schedule of 1,000 stages and 100 sources, its last stage", duration(first))
