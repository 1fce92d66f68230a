"""How recorded cases are used: the same way when they are recorded and when they are checked. Public names alone."""

import asyncio
import hashlib
import pickle

import numpy as np

import tensorgen
from tensorgen_server import LocalClient, Server

PICKLED_TARGET = "127.0.0.1:00000"
"""Stands in pickles for a server's address, which is as long and is put in its place."""


def recipe_of(case):
    arguments = {key: value for key, value in case.items() if key not in ("op", "select", "indices", "sha256")}
    for key, kind in ("diag", tensorgen.Diagonal), ("gpu", tensorgen.Gpu):
        if key in arguments:
            arguments[key] = kind(**arguments[key])
    return getattr(tensorgen, case["op"].title())(**arguments)


def fetch(client, case, **options):
    select = tuple(slice(*axis) for axis in case["select"]) if "select" in case else case.get("indices")
    return client.fetch(recipe_of(case), select=select, **options)


def differing(client, cases, **options):
    """The cases whose bytes are not the recorded ones."""
    return [case for case in cases if _sha256(fetch(client, case, **options)) != case["sha256"]]


def torch_sampler(kind, client, world=3, rank=1):
    """One of `tensorgen.torch`, with 101 samples in an epoch."""
    from tensorgen.torch import DistributedSampler, MixtureSampler, WeightedSampler

    options = {"num_replicas": world, "rank": rank, "seed": 7, "client": client}
    return {
        "DistributedSampler": lambda: DistributedSampler(range(101), **options),
        "unshuffled": lambda: DistributedSampler(range(101), shuffle=False, pad=False, **options),
        "MixtureSampler": lambda: MixtureSampler([90, 0, 23], [0.7, 0, 0.3], 101, **options),
        "WeightedSampler": lambda: WeightedSampler([0.5 * each for each in range(113)], 101, **options),
    }[kind]()


def loader_of(client, workers, kind="Sampler"):
    from torchdata.stateful_dataloader import StatefulDataLoader

    sampler = tensorgen.Sampler(client, 40, seed=7) if kind == "Sampler" else torch_sampler(kind, client)
    return StatefulDataLoader(range(113), 4, sampler=sampler, num_workers=workers)


def two_epochs(sampler):
    """The rest of the sampler's epoch, and the next one."""
    epoch, rest = sampler.epoch, list(sampler)
    sampler.set_epoch(epoch + 1)
    return [rest, list(sampler)]


def _sha256(array):
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()


def _use_client(client):
    with client.stream(tensorgen.Uniform(9, seed=1)) as stream:
        facts = [stream.header.device, _sha256(next(stream))]
    try:
        return [*facts, client.randperm(300, seed=1, profile="torch", select=0).item()]
    except tensorgen.ResourceExhausted as error:
        return [*facts, error.field]


_USES = {
    tensorgen.Recipe: lambda recipe: [repr(recipe), _sha256(LocalClient().fetch(recipe))],
    tensorgen.BaseClient: _use_client,
    tensorgen.AsyncClient: lambda client: asyncio.run(client.randperm(9, seed=1)).tolist(),
    tensorgen.LazyTensor: lambda tensor: _sha256(tensor[-1, 5:9]),
    tensorgen.Generator: lambda rng: [rng.randperm(9).tolist(), _sha256(rng.state_dict()["position"])],
    tensorgen.Sampler: lambda sampler: [len(sampler), list(sampler), sampler.state_dict(), list(sampler)],
    tensorgen.TensorgenError: lambda error: [type(error).__name__, str(error), error.field, error.retry_after],
    object: lambda value: [repr(value), repr(vars(value))],
}


def _use(stored):
    value = pickle.loads(stored)
    if hasattr(value, "num_replicas"):
        facts = [len(value), value.num_samples, value.total_size, value.num_replicas, value.rank, value.state_dict()]
        return [*facts, *two_epochs(value)]
    return next(use(value) for kind, use in _USES.items() if isinstance(value, kind))


def outcome_of(stored):
    """What the pickled object does when it is loaded and used."""
    if PICKLED_TARGET.encode() not in stored:
        return _use(stored)
    with Server(backends="cpu") as server:
        return _use(stored.replace(PICKLED_TARGET.encode(), f"127.0.0.1:{server.port:05}".encode()))
