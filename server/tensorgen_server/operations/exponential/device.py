"""Launches exponential on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall, location_scale_call
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.exponential.plan import ExponentialLine

DEFINITIONS = ""


def call_of(line: ExponentialLine, _: Key, dtype: DType) -> KernelCall:
    return location_scale_call("exponential", line, dtype)
