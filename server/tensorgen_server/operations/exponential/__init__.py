"""Exponential values."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation

EXPONENTIAL = NativeOperation(
    name="exponential",
    dtypes=FLOAT_NAMES,
    needs_floats=True,
    needs_opt_in=True,
)
