"""Beta values."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation

BETA = NativeOperation(
    name="beta",
    dtypes=FLOAT_NAMES,
    has_device_kernels=False,
    needs_opt_in=True,
)
