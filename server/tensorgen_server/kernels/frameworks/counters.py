"""The counter-based generators of JAX (Threefry-2x32) and of PyTorch on CUDA (Philox)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.kernels.arrays import Integers, LongWords
from tensorgen_server.kernels.compiler.jit import kernel
from tensorgen_server.kernels.compiler.loops import Column, vector_loop
from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.philox import LOW, philox

_ROTATIONS = (17, 29, 16, 24), (13, 15, 26, 6)


@vector_loop(lanes=32)
def _threefry(indices: Column, key: Sequence[Vector], out: Column) -> None:
    (low, high), (k0, k1) = indices.load_fields(2, np.uint32), (word.to(np.uint32) for word in key)
    keys = k0, k1, k0 ^ k1 ^ 0x1BD11BDA
    x, y = high + k0, low + k1
    for group in range(1, 6):
        for rotation in _ROTATIONS[group % 2]:
            x += y
            y = y.rotate_left(rotation) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    out.store(y, x)


@kernel
def threefry(indices: Integers, key: tuple[int, int], out: LongWords) -> None:
    """The two output words for each index, the first in the upper half."""
    _threefry(indices.size, indices, key, out)


@vector_loop(lanes=8)
def _thread_words(indices: Column, seed: Vector, counter: Vector, threads: Vector, shift: Vector, out: Column) -> None:
    index, key, shift = indices.load(np.uint64), seed.view(np.uint64), shift.view(np.uint64)
    row = (index.to(np.uint32) // threads.to(np.uint32)).to(np.uint64)
    step = counter.view(np.uint64) + (row >> shift)
    a, b, c, d = philox((step, step >> 32, index - row * threads.view(np.uint64), index.like(0)), (key, key >> 32))
    is_first_pair = (row >> (shift - 1) & 1).equals(0)
    out.store(is_first_pair.pick(a, c) << 32 | is_first_pair.pick(b, d) & LOW)


@kernel
def thread_words(indices: Integers, seed: int, counter: int, threads: int, per_block: int, out: LongWords) -> None:
    """The pair of words that holds each element's, the first in the upper half, for indices below 2**32.

    Thread `index % threads` makes one block for every `per_block` (2 or 4) of its elements.
    """
    _thread_words(indices.size, indices, seed, counter, threads, per_block // 2, out)
