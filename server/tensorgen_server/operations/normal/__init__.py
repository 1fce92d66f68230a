"""Normal values, plain or truncated."""

from tensorgen_server.operations.declaration import NativeOperation, Option

TRUNCATION = Option("low and high", {"low": None, "high": None})

NORMAL = NativeOperation(
    name="normal",
    dtypes=("float16", "bfloat16", "float32", "float64"),
    options=(TRUNCATION,),
    needs_floats=True,
)
