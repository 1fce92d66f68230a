"""Shuffles. Any element can be computed independently."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation, Option

INVERSE = Option("inverse", {"inverse": False}, needs_opt_in=True)

RANDPERM = NativeOperation(
    name="randperm",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    options=(INVERSE,),
)
