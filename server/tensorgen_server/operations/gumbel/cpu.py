"""Gumbel values, by inverting the distribution function."""

from __future__ import annotations

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.elementary import negative_log, standard_exponential
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.location_scale import filler
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.gumbel.plan import GumbelLine


def _standard(bits: Vector) -> Vector:
    return negative_log(standard_exponential(bits))


_fill = filler(_standard)


@kernel
def gumbel(walk: Integers, position: int, key: Key, line: GumbelLine, dtype: int, itemsize: int, out: Bytes) -> None:
    _fill(walk, position, key, line, dtype, itemsize, out)


KERNELS = {GumbelLine: CpuKernel(gumbel, grain=2**17)}
