"""Launches linspace on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.linspace.plan import Segments

DEFINITIONS = ""


def call_of(segments: Segments, _: Key, __: DType) -> KernelCall:
    return KernelCall("linspace", (len(segments.table) - 1,), segments.table)
