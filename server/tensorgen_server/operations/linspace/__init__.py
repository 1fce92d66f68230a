"""Evenly spaced values, each the exact value rounded once."""

from tensorgen_server.operations.declaration import Argument, NativeOperation, Option

NO_ENDPOINT = Option("endpoint=False", {"endpoint": True})

LINSPACE = NativeOperation(
    name="linspace",
    summary="Make evenly spaced values.",
    dtypes=("float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"),
    arguments=(
        Argument("start", "number", is_positional=True),
        Argument("stop", "number", is_positional=True),
        Argument("num", "whole", is_positional=True),
        Argument("endpoint", "negation", "Leave out the stop."),
    ),
    options=(NO_ENDPOINT,),
    is_random=False,
)
