"""Gamma values."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation

GAMMA = NativeOperation(
    name="gamma",
    dtypes=FLOAT_NAMES,
    has_device_kernels=False,
    needs_opt_in=True,
)
