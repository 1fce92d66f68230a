"""Poisson counts."""

from tensorgen_server.operations.declaration import INTEGER_NAMES, NativeOperation

POISSON = NativeOperation(
    name="poisson",
    dtypes=INTEGER_NAMES,
    has_device_kernels=False,
    needs_opt_in=True,
)
