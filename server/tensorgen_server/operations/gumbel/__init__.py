"""Gumbel values."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation

GUMBEL = NativeOperation(
    name="gumbel",
    dtypes=FLOAT_NAMES,
    needs_floats=True,
    needs_opt_in=True,
)
