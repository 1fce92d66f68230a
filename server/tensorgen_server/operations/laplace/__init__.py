"""Laplace values."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation

LAPLACE = NativeOperation(
    name="laplace",
    dtypes=FLOAT_NAMES,
    needs_floats=True,
    needs_opt_in=True,
)
