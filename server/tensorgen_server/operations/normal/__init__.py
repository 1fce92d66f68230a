"""Normal values, plain or truncated."""

from tensorgen_server.operations.declaration import SHAPE, Argument, NativeOperation, Option

TRUNCATION = Option("low and high", {"low": None, "high": None})

NORMAL = NativeOperation(
    name="normal",
    summary="Make normal values.",
    dtypes=("float16", "bfloat16", "float32", "float64"),
    arguments=(
        SHAPE,
        Argument("mean", "number", "Default: 0."),
        Argument("std", "number", "Default: 1."),
        Argument("low", "number", "Truncate below this value."),
        Argument("high", "number", "Truncate above this value."),
    ),
    options=(TRUNCATION,),
    needs_floats=True,
)
