"""The samplers under test, and what each epoch of theirs must be, from the operations alone."""

import numpy as np

import tensorgen
from tensorgen_server import LocalClient

SEED, BATCH, SIZES, WEIGHTS = 7, 4, [9, 13], [1, 2]
LOCAL = LocalClient()


def make(kind, n, rank=0, world=1):
    from tensorgen.torch import DistributedSampler, MixtureSampler, WeightedSampler

    return {
        "Sampler": lambda: tensorgen.Sampler(LOCAL, n, seed=SEED, rank=rank, world_size=world),
        "DistributedSampler": lambda: DistributedSampler(range(n), world, rank, seed=SEED),
        "sharded": lambda: DistributedSampler(range(n), world, rank, seed=SEED, shards=2, window=4),
        "MixtureSampler": lambda: MixtureSampler(SIZES, WEIGHTS, n, world, rank, seed=SEED),
        "WeightedSampler": lambda: WeightedSampler(range(n), n, world, rank, seed=SEED),
    }[kind]()


def order(kind, n, epoch):
    if kind == "MixtureSampler":
        return LOCAL.mixture((epoch + 1) * n, SIZES, WEIGHTS, seed=SEED)[-n:]
    if kind == "sharded":
        return LOCAL.shard_shuffle([2] * (n // 2) + [1] * (n % 2), 4, seed=SEED, stream=epoch)
    if kind == "WeightedSampler":
        return LOCAL.choice(n, range(n), seed=SEED, stream=epoch)
    return LOCAL.randperm(n, seed=SEED, stream=epoch)


def batches(kind, n, epoch, rank=0, world=1, drop_last=False):
    share = np.resize(order(kind, n, epoch), -(-n // world) * world)[rank::world].tolist()
    cut = [share[at : at + BATCH] for at in range(0, len(share), BATCH)]
    return [batch for batch in cut if len(batch) == BATCH or not drop_last]


def unbroken(kind, n, epochs, *place, **options):
    """(epoch, batch) for every step."""
    return [(epoch, batch) for epoch in range(epochs) for batch in batches(kind, n, epoch, *place, **options)]
