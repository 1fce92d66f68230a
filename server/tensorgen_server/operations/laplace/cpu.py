"""Laplace values, by inverting the distribution function."""

from __future__ import annotations

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.elementary import standard_exponential
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.location_scale import filler
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.laplace.plan import LaplaceLine


def _standard(bits: Vector) -> Vector:
    size = standard_exponential(bits | 1)
    return (size.view(bits.dtype) | (bits << (8 * bits.dtype.itemsize - 1))).view(size.dtype)


_fill = filler(_standard)


@kernel
def laplace(walk: Integers, position: int, key: Key, line: LaplaceLine, dtype: int, itemsize: int, out: Bytes) -> None:
    _fill(walk, position, key, line, dtype, itemsize, out)


KERNELS = {LaplaceLine: CpuKernel(laplace, grain=2**17)}
