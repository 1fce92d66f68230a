"""Initialise shards of a 2 TB matrix that no machine holds. Usage: python sharded_weights.py [ADDRESS]"""

import sys

import numpy as np

import tensorgen

with tensorgen.Client(*sys.argv[1:]) as client:
    recipe = tensorgen.Normal((10**6, 10**6), std=0.02, low=-0.04, high=0.04, seed=1, dtype="bfloat16")
    weights = client.lazy(recipe)

    rank = 5
    shard = weights[:1024, rank * 512 : (rank + 1) * 512]  # only this block is computed and sent

    blocks = weights.to_dask(chunks=(10_000, 10_000))  # each task fetches its own block, or the part that is needed
    assert np.array_equal(blocks[:1024, 2560:3072].compute(), shard)
    print(f"rank {rank} holds {shard.nbytes:,} of {weights.nbytes:,} bytes")
