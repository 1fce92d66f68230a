"""Ones and zeros."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, SHAPE, Argument, NativeOperation

BERNOULLI = NativeOperation(
    name="bernoulli",
    summary="Make ones with probability p, and else zeros.",
    dtypes=("bool", *FLOAT_NAMES, *INTEGER_NAMES),
    arguments=(SHAPE, Argument("p", "number", "From 0 to 1. Default: 0.5.")),
    needs_opt_in=True,
)
