"""The two-sided linspace of PyTorch and Paddle: up from the start to the middle, and down from the stop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.kernels.arrays import Doubles, Integers
from tensorgen_server.kernels.compiler.jit import kernel
from tensorgen_server.kernels.compiler.loops import Column, vector_loop
from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.floats import rounded, working_type


@vector_loop(lanes=8, variants=FLOATS)
def _two_sided(dtype: DType, indices: Column, num: Vector, line: Sequence[Vector], fused: Vector, out: Column) -> None:
    start, stop, step = (value.to(working_type(dtype)) for value in line)
    index = indices.load()
    is_rising = index < num >> 1
    k = rounded(is_rising.pick(index, num - 1 - index).to(working_type(dtype)), dtype)
    end, step = is_rising.pick(start, stop), is_rising.pick(step, -step)
    value = fused.equals(0).pick(rounded(rounded(step * k, dtype) + end, dtype), step.fma(k, end))
    out.store(value.to(np.float64))


@kernel
def two_sided(
    indices: Integers, num: int, line: tuple[float, float, float], arithmetic: int, fused: int, out: Doubles
) -> None:
    """The elements for a (start, stop, step), computed in the dtype `arithmetic` and widened."""
    _two_sided(indices.size, arithmetic, indices, num, line, fused, out)
