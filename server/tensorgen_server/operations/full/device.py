"""Launches full on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.full.plan import Filling

DEFINITIONS = ""


def call_of(filling: Filling, _: Key, __: DType) -> KernelCall:
    return KernelCall("full", filling)
