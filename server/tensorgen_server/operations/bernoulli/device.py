"""Launches Bernoulli on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.bernoulli.plan import Chance
from tensorgen_server.operations.common.device import KernelCall
from tensorgen_server.operations.common.keys import Key

DEFINITIONS = ""


def call_of(chance: Chance, _: Key, __: DType) -> KernelCall:
    return KernelCall("bernoulli", chance)
