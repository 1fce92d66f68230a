"""Uniform floats and integers."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, NativeOperation, Option

DIAG = Option("diag", {"diag": None})

UNIFORM = NativeOperation(
    name="uniform",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    options=(DIAG,),
)
