"""A tensor filled with one value."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation

FULL = NativeOperation(
    name="full",
    dtypes=("bool", *FLOAT_NAMES, *INTEGER_NAMES),
    needs_opt_in=True,
)
