"""Selections and small calls, on one core. Both sides return a new array, and a small call has new arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.measure import Row, Side, compare, use_one_core
from benchmarks.processes import tensorgen_server
from tensorgen import BaseClient, Client
from tensorgen_server import LocalClient

_MILLION = 10**6
_SMALL_ROUNDS = 2000


class Case(NamedTuple):
    """One of our calls, and a peer's call for as many elements."""

    name: str
    ours: Side
    peer: str
    theirs: Side
    rounds: int = 41


def rows() -> Iterator[Row]:
    use_one_core()
    client = LocalClient(threads=1)
    for case in itertools.chain(_selections(client), _samplers(client), _small_calls(client)):
        yield compare(case.name, case.ours, {case.peer: case.theirs}, case.rounds)
    with tensorgen_server() as (address, _), Client(address) as remote:
        for case in itertools.chain(_selections(remote), _samplers(remote)):
            yield compare(f"over gRPC: {case.name}", case.ours, {case.peer: case.theirs}, case.rounds)


def _selections(client: BaseClient) -> Iterator[Case]:
    import torch

    rand = "`torch.rand`", partial(torch.rand, _MILLION)
    randn = "`torch.randn`", partial(torch.randn, _MILLION)
    uniform = partial(client.uniform, seed=1)
    yield Case("10^6 uniform values, reversed", partial(uniform, _MILLION, select=np.s_[::-1]), *rand)
    yield Case("every second of 2 x 10^6", partial(uniform, 2 * _MILLION, select=np.s_[::2]), *rand)
    indices = np.random.default_rng(1).integers(0, 10**12, _MILLION)
    yield Case("10^6 listed elements of 10^12", partial(uniform, 10**12, select=indices), *rand)
    column = partial(client.normal, (_MILLION, 1000), seed=1, select=np.s_[:, 7])
    yield Case("a column of a 10^6 x 1,000 normal", column, *randn)


def _samplers(client: BaseClient) -> Iterator[Case]:
    from torch.utils.data import DistributedSampler as TorchSampler

    from tensorgen.torch import DistributedSampler

    own: Iterable[int] = DistributedSampler(range(3 * _MILLION), 1, 0, client=client)
    torchs = TorchSampler(range(3 * _MILLION), 1, 0)
    yield Case("an epoch of `DistributedSampler`, 3 x 10^6", partial(sum, own), "torch's", partial(sum, torchs), 9)
    seeds = itertools.count()
    yield Case(
        "a new `DistributedSampler` of 1,000 and its epoch",
        lambda: sum(DistributedSampler(range(1000), 1, 0, seed=next(seeds), client=client)),
        "torch's",
        lambda: sum(TorchSampler(range(1000), 1, 0, seed=next(seeds))),
        _SMALL_ROUNDS,
    )


def _small_calls(client: BaseClient) -> Iterator[Case]:
    import torch

    generator = client.generator(1, profile="torch-exact")
    ends = (1 + step / 9973 for step in itertools.count())
    yield Case(
        "a `torch-exact` generator's normal of 3,000",
        partial(generator.normal, 3000),
        "`torch.randn`",
        partial(torch.randn, 3000),
        _SMALL_ROUNDS,
    )
    yield Case(
        "a float64 linspace of 1,000 with new ends",
        lambda: client.linspace(-0.1, next(ends), 1000, dtype="float64"),
        "`np.linspace`",
        lambda: np.linspace(-0.1, next(ends), 1000),
        _SMALL_ROUNDS,
    )
    yield Case(
        "a truncated normal of 100 with new bounds",
        lambda: client.normal(100, low=-next(ends), high=next(ends), seed=1),
        "`trunc_normal_`",
        lambda: torch.nn.init.trunc_normal_(torch.empty(100), a=-next(ends), b=next(ends)),
        _SMALL_ROUNDS,
    )
