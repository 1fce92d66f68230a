"""Weighted indices, with replacement."""

from tensorgen_server.operations.declaration import INTEGER_NAMES, SHAPE, WEIGHTS, NativeOperation

CHOICE = NativeOperation(
    name="choice",
    summary="Draw weighted indices, with replacement.",
    dtypes=INTEGER_NAMES,
    arguments=(SHAPE, WEIGHTS),
    has_device_kernels=False,
    needs_opt_in=True,
    table_bytes=lambda recipe: 16 * len(recipe.weights) + 32 * min(len(recipe.weights), 2**16),
)
