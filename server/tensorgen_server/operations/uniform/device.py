"""Launches uniform on CUDA and OpenCL."""

from __future__ import annotations

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.uniform.plan import FloatGrid, IntegerRange

DEFINITIONS = ""


def call_of(grid: FloatGrid | IntegerRange, _: Key, dtype: DType) -> KernelCall:
    if isinstance(grid, IntegerRange):
        return KernelCall(f"uniform_integers_{grid.words}", grid)
    if dtype is DType.FLOAT64:
        return KernelCall("uniform_floats_2", grid)
    span = grid.span % 2**64
    way = "shifted" if span >= 2**33 and span.bit_count() == 1 else "scaled"
    vector_kernel = f"uniform_{way}_{dtype}" if grid.exponent >= -126 else None
    return KernelCall("uniform_floats_1", (*grid, 65 - span.bit_length()), vector_kernel=vector_kernel)
