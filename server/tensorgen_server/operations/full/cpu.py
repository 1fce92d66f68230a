"""Fills a tensor with one value."""

from __future__ import annotations

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.full.plan import Filling


@vector_loop(lanes=32, variants=(1, 2, 4, 8))
def _repeat(itemsize: int, pattern: Vector, out: Column) -> None:
    out.store(pattern.to(f"u{itemsize}"))


@kernel
def full(walk: Integers, position: int, _: Key, filling: Filling, __: int, itemsize: int, out: Bytes) -> None:
    _repeat(out.size // itemsize, itemsize, filling.pattern, out)


KERNELS = {Filling: CpuKernel(full, grain=2**21)}
