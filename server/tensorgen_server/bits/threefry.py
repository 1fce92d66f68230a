"""Threefry-2x32-20 (Salmon, Moraes, Dror and Shaw, 2011), with an element's index as its counter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.jax_keys import ROTATIONS
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Integers, LongWords
from tensorgen_server.compiler.vector import Vector


@vector_loop(lanes=lanes_of(4, 4))
def threefry_loop(indices: Column, key: Sequence[Vector], out: Column) -> None:
    """Computes `threefry` inside another kernel. `out` may be the same array as `indices`."""
    (low, high), (k0, k1) = indices.load_fields(2, np.uint32), (word.to(np.uint32) for word in key)
    keys = k0, k1, k0 ^ k1 ^ 0x1BD11BDA
    x, y = high + k0, low + k1
    for group in range(1, 6):
        for rotation in ROTATIONS[group % 2]:
            x += y
            y = y.rotate_left(rotation) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    out.store(y, x)


@kernel
def threefry(indices: Integers, key: tuple[int, int], out: LongWords) -> None:
    """Writes the two output words for each index, with the first in the upper half."""
    threefry_loop(indices.size, indices, key, out)
