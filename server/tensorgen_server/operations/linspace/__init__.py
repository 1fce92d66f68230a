"""Evenly spaced values, each the exact value rounded once."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, Argument, NativeOperation, Option

NO_ENDPOINT = Option("endpoint=False", {"endpoint": True})

LINSPACE = NativeOperation(
    name="linspace",
    summary="Make evenly spaced values.",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    arguments=(
        Argument("start", "number", is_positional=True),
        Argument("stop", "number", is_positional=True),
        Argument("num", "whole", is_positional=True),
        Argument("endpoint", "negation", "Leave out the stop."),
    ),
    options=(NO_ENDPOINT,),
    is_random=False,
)
