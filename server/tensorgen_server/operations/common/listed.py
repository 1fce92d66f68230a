"""The kernel for an integer tensor whose plan has already computed every element."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorgen_server.compiler.jit import kernel, scratch
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.declaration import CpuKernel


class Listed(NamedTuple):
    """Every element of the tensor."""

    values: Integers


@kernel
def listed(walk: Integers, position: int, key: Key, tensor: Listed, _: int, itemsize: int, out: Bytes) -> None:
    values, size = scratch(TILE, np.int64), out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, values)
        for at in range(count):
            values[at] = tensor.values[np.uint64(values[at])]
        store_integers(count, itemsize, values, out[done * itemsize :])


LISTED = CpuKernel(listed, grain=2**18)
