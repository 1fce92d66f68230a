"""Shuffles, of which any element can be computed alone."""

from tensorgen_server.operations.declaration import Argument, NativeOperation

RANDPERM = NativeOperation(
    name="randperm",
    summary="Make a shuffle of 0..n-1.",
    dtypes=("float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"),
    arguments=(Argument("n", "whole", is_positional=True),),
)
