"""Shuffles, of which any element can be computed alone."""

from tensorgen_server.operations.declaration import FLOAT_NAMES, INTEGER_NAMES, Argument, NativeOperation, Option

INVERSE = Option("inverse", {"inverse": False}, needs_opt_in=True)

RANDPERM = NativeOperation(
    name="randperm",
    summary="Make a shuffle of 0..n-1.",
    dtypes=FLOAT_NAMES + INTEGER_NAMES,
    arguments=(
        Argument("n", "whole", is_positional=True),
        Argument("inverse", "switch", "Give each item's position in the shuffle."),
    ),
    options=(INVERSE,),
)
