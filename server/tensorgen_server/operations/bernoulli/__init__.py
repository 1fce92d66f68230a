"""Bernoulli values: random ones and zeros."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation

BERNOULLI = NativeOperation(
    name="bernoulli",
    dtypes=("bool", *FLOAT_NAMES, *INTEGER_NAMES),
    needs_opt_in=True,
)
