"""Uniform floats and integers."""

from tensorgen_server.operations.declaration import SHAPE, Argument, NativeOperation, Option

DIAG = Option("diag", {"diag": None})

UNIFORM = NativeOperation(
    name="uniform",
    summary="Make uniform floats or integers.",
    dtypes=("float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"),
    arguments=(
        SHAPE,
        Argument("low", "number", "The inclusive bound. Default: 0."),
        Argument("high", "number", "The exclusive bound. Default: 1."),
        Argument("diag", "diagonal", "Set every (STEP+1)th element.", metavar="NUM,STEP[,VALUE]"),
    ),
    options=(DIAG,),
)
