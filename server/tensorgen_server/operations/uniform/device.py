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
    span = grid.span % 2**64
    is_shift = span >= 2**33 and span.bit_count() == 1
    quads = "uniform_quads_shifted" if is_shift else "uniform_quads_scaled"
    has_quads = dtype is DType.FLOAT32 and grid.exponent >= -126
    words, shift = 2 if dtype is DType.FLOAT64 else 1, 65 - span.bit_length()
    return KernelCall(f"uniform_floats_{words}", (*grid, shift), quad_kernel=quads if has_quads else None)
