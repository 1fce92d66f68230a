"""Shuffle a trillion samples among 4 ranks, stop, and resume with 3. Usage: python shuffle_and_resume.py [ADDRESS]"""

import itertools
import json
import sys

import tensorgen

N = 10**12
SEED = 7
EPOCH = 2

with tensorgen.Client(*sys.argv[1:]) as client:
    before = [tensorgen.Sampler(client, N, seed=SEED, rank=rank, world_size=4) for rank in range(4)]
    seen: list[int] = []
    for sampler in before:  # in training: DataLoader(dataset, sampler=sampler)
        sampler.set_epoch(EPOCH)
        seen += itertools.islice(sampler, 100)
    checkpoint = json.dumps(before[0].state_dict(consumed=100))

    for rank in range(3):
        sampler = tensorgen.Sampler(client, N, seed=SEED, rank=rank, world_size=3)
        sampler.load_state_dict(json.loads(checkpoint))
        sampler.set_epoch(EPOCH)
        seen += itertools.islice(sampler, 100)

    assert sorted(seen) == sorted(client.randperm(N, seed=SEED, stream=EPOCH, select=slice(700)).tolist())
    print("700 samples, none lost or repeated:", checkpoint)
