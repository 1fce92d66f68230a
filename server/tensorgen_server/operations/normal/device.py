"""Launches normal on CUDA and OpenCL."""

from __future__ import annotations

import struct

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import FIELDS, KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.normal.plan import Bell

_BELL = struct.Struct("<10d2qf4xf4x")

DEFINITIONS = ""


def call_of(bell: Bell, _: Key, dtype: DType) -> KernelCall:
    singles, vector_kernel = ((bell.mean, bell.std), f"normal_{dtype}") if bell.words == 1 else ((0.0, 0.0), None)
    fields = struct.unpack(f"<{FIELDS}q", _BELL.pack(*bell, *singles))
    return KernelCall(f"normal_{bell.words}", fields, vector_kernel=vector_kernel)
