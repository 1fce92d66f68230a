"""Launches laplace on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall, location_scale_call
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.laplace.plan import LaplaceLine

DEFINITIONS = ""


def call_of(line: LaplaceLine, _: Key, dtype: DType) -> KernelCall:
    return location_scale_call("laplace", line, dtype)
