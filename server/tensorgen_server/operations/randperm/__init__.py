"""Shuffles, of which any element can be computed alone."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation, Option

INVERSE = Option("inverse", {"inverse": False}, needs_opt_in=True)

RANDPERM = NativeOperation(
    name="randperm",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    options=(INVERSE,),
)
