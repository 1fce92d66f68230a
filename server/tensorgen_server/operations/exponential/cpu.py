"""Exponential values, by inverting the distribution function."""

from __future__ import annotations

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.common.elementary import standard_exponential
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.location_scale import filler
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.exponential.plan import ExponentialLine

_fill = filler(standard_exponential)


@kernel
def exponential(
    walk: Integers, position: int, key: Key, line: ExponentialLine, dtype: int, itemsize: int, out: Bytes
) -> None:
    _fill(walk, position, key, line, dtype, itemsize, out)


KERNELS = {ExponentialLine: CpuKernel(exponential, grain=2**17)}
