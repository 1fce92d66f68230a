"""A weighted blend of shuffled sources, of which any position can be computed alone."""

from tensorgen_server.operations.declaration import INTEGER_NAMES, WEIGHTS, Argument, NativeOperation

MIXTURE = NativeOperation(
    name="mixture",
    summary="Blend shuffled sources by weight.",
    dtypes=INTEGER_NAMES,
    arguments=(
        Argument("num", "whole", is_positional=True),
        Argument("sizes", "numbers", "The length of each source.", metavar="N,N,...", is_required=True),
        WEIGHTS,
    ),
    has_device_kernels=False,
    needs_opt_in=True,
    table_bytes=lambda recipe: 256 * len(recipe.sizes),
)
