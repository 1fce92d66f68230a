"""A weighted blend of shuffled sources. Any position can be computed independently."""

from tensorgen_server.operations.declaration import INTEGER_NAMES, NativeOperation, Option

MIXTURE = NativeOperation(
    name="mixture",
    dtypes=INTEGER_NAMES,
    options=(
        Option("schedule", {"is_scheduled": False}, needs_opt_in=True),
        Option("shuffle=False", {"shuffle": True}, needs_opt_in=True),
        Option("counts", {"counts": False}, needs_opt_in=True),
    ),
    has_device_kernels=False,
    needs_opt_in=True,
    table_bytes=lambda recipe: (256 + 80 * (len(recipe.weights) if recipe.is_scheduled else 0)) * len(recipe.sizes),
    needs_key=lambda recipe: recipe.is_scheduled or recipe.counts,
)
