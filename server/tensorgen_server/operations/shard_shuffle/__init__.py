"""A shuffle that reads only a few shards at a time. Any position can be computed independently."""

from tensorgen_server.operations.declaration import INTEGER_NAMES, NativeOperation

MAX_LANES = 2**20
"""The maximum number of lanes. It exceeds the maximum number of shards, so a wider window would open no more."""

SHARD_SHUFFLE = NativeOperation(
    name="shard_shuffle",
    dtypes=INTEGER_NAMES,
    has_device_kernels=False,
    needs_opt_in=True,
    table_bytes=lambda recipe: 128 * (len(recipe.sizes) + min(recipe.window, recipe.size, MAX_LANES)),
    needs_key=lambda recipe: True,
)
