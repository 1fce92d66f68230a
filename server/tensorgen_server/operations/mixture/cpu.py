"""Mixtures. A tile descends the tree one level at a time, so that the work on different positions overlaps."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.types import Bytes, Integers, LongWords
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.listed import LISTED, Listed
from tensorgen_server.operations.common.search import first_above
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.common.words import WORDS, first_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.mixture.plan import Blend
from tensorgen_server.operations.mixture.tree import LANES, descend
from tensorgen_server.operations.randperm.sources import FORWARD, SIZE, START, shuffle_tile


@helper
def _find_leaves(blend: Blend, stage: int, salt: np.uint64, positions: Integers, which: LongWords) -> None:
    """Writes the index of each position's leaf.

    It also replaces each position with the number of earlier positions that went to the same source.
    """
    nodes, counts = scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    first, leaves = blend.firsts[stage], blend.firsts[stage + 1] - blend.firsts[stage]
    lanes, first_of_level = whole_vectors(positions.size, LANES), 1
    for at in range(lanes):
        nodes[at] = 1
    for at in range(positions.size):
        counts[at] = positions[at]
    while first_of_level < leaves:
        descend(lanes, blend.shares[first:], blend.lighter[first:], np.uint64(leaves), salt, nodes, counts)
        first_of_level *= 2
    for at in range(positions.size):
        which[at] = nodes[at] + np.uint64(first - leaves)
        positions[at] = np.int64(counts[at]) + blend.carried[which[at]]


@kernel
def mixture(walk: Integers, position: int, key: Key, blend: Blend, _: int, itemsize: int, out: Bytes) -> None:
    values, words, size = scratch(TILE, np.int64), scratch(WORDS, np.uint32), out.size // itemsize
    which, passes, cells = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    first_words(key, int(np.int64(2)), words)
    for done in range(0, size, TILE):
        count, first = min(TILE, size - done), 0
        tile_indices(walk, position + done, count, values)
        while first < count:  # for each run of positions in one stage
            stage, end = first_above(blend.starts, values[first], 1, blend.starts.size) - 1, first + 1
            low, high = blend.starts[stage], blend.starts[stage + 1] if stage + 1 < blend.starts.size else 2**63 - 1
            while end < count and low <= values[end] < high:
                end += 1
            _find_leaves(blend, stage, words.view(np.uint64)[0], values[first:end], which[first:end])
            first = end
        for at in range(count):
            passes[at], cells[at] = divmod(np.uint64(values[at]), np.uint64(blend.sources[which[at], SIZE]))
            values[at] = cells[at]
        if blend.is_shuffled:
            shuffle_tile(blend.sources, key, FORWARD, which[:count], passes, cells, values.view(np.uint64))
        for at in range(count):
            values[at] += blend.sources[which[at], START]
        store_integers(count, itemsize, values, out[done * itemsize :])


KERNELS = {Blend: CpuKernel(mixture, grain=2**12, is_quick=False), Listed: LISTED}
