"""Normal values, plain or truncated."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, NativeOperation, Option

TRUNCATION = Option("low and high", {"low": None, "high": None})

NORMAL = NativeOperation(
    name="normal",
    dtypes=FLOAT_NAMES,
    options=(TRUNCATION,),
    needs_floats=True,
)
