"""Uniform floats and integers."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, SHAPE, Argument, NativeOperation, Option

DIAG = Option("diag", {"diag": None})

UNIFORM = NativeOperation(
    name="uniform",
    summary="Make uniform floats or integers.",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    arguments=(
        SHAPE,
        Argument("low", "number", "The inclusive bound. Default: 0."),
        Argument("high", "number", "The exclusive bound. Default: 1."),
        Argument("diag", "diagonal", "Set every (STEP+1)th element.", metavar="NUM,STEP[,VALUE]"),
    ),
    options=(DIAG,),
)
