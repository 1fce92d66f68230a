"""Weighted indices. Each stage runs over a complete tile, so that the cache misses of its elements overlap."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.jit import kernel, multiply_high, scratch
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.choice.plan import Intervals
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.listed import LISTED, Listed
from tensorgen_server.operations.common.search import first_above
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import WORDS, tile_words
from tensorgen_server.operations.declaration import CpuKernel


@kernel
def choice(walk: Integers, position: int, key: Key, table: Intervals, _: int, itemsize: int, out: Bytes) -> None:
    words, points, classes = scratch(WORDS, np.uint32), scratch(TILE, np.int64), scratch(TILE, np.int64)
    (ends, guide, shift), size = table, out.size // itemsize
    total = ends[-1]
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        start = tile_words(walk, position + done, count, key, int(np.int64(2)), words)
        bits = words[start : start + 2 * count].view(np.uint64)
        for at in range(count):
            points[at] = multiply_high(bits[at], total)
            classes[at] = guide[np.uint64(points[at] >> shift)]
        for _step in range(2):  # two branch-free steps, which are enough for most points
            for at in range(count):
                classes[at] += ends[np.uint64(classes[at])] <= points[at]
        for at in range(count):
            if ends[np.uint64(classes[at])] <= points[at]:
                classes[at] = first_above(ends, points[at], classes[at], int(guide[(points[at] >> shift) + 1]))
        store_integers(count, itemsize, classes, out[done * itemsize :])


KERNELS = {Intervals: CpuKernel(choice, grain=2**14, is_quick=False), Listed: LISTED}
