"""Mixtures. A tile goes down the tree a level at a time, so that no position waits for its own last step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.bits.philox import philox
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers, LongWords, Table
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.common.words import WORDS, first_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.mixture import plan
from tensorgen_server.operations.mixture.plan import COLUMNS, NUMBER, ROWS, SIZE, START, Blend
from tensorgen_server.operations.randperm.cpu import moved_back, round_hash

_LANES = 32


@vector_loop(lanes=_LANES // 2)
def _descend(shares: Column, lighter: Column, leaves: Vector, salt: Vector, nodes: Column, counts: Column) -> None:
    """Moves each position from its node to a child. Its count is how many came to the node before it."""
    node, count = nodes.load(), counts.load()
    is_inner = node < leaves
    share, child = shares.gather(is_inner.pick(node, 0)), lighter.gather(is_inner.pick(node, 0)).view(np.uint64)
    half = share >> 1
    point = count * share + half
    stretch = count.multiply_high(share) + (point < half).to(np.uint64)
    mixed = stretch * plan.STRETCH_MULTIPLIER + node * plan.NODE_MULTIPLIER + salt
    for shift, factor in plan.MIXERS:
        mixed = (mixed ^ (mixed >> shift)) * factor
    start = (mixed.max(half) - half).min(-share)
    is_reached, is_near = point >= start, point - start < share
    is_lighter, before = is_reached & is_near, stretch + (is_reached & ~is_near).to(np.uint64)
    nodes.store(is_inner.pick(is_lighter.pick(child, child ^ 1), node))
    counts.store(is_inner.pick(is_lighter.pick(before, count - before), count))


@vector_loop(lanes=_LANES)
def _network(
    cell: Sequence[Column], sides: Sequence[Column], passes: Column, numbers: Column, key: Sequence[Vector], out: Column
) -> None:
    """Randperm's rounds, where each lane has a grid and keys of its own."""
    k0, k1, c2, c3 = (word.view(np.uint64) for word in key)
    block = philox((passes.load(), passes.load() >> 32, c2 ^ (numbers.load() + 1), c3), (k0, k1))
    keys = [word.to(np.uint32) for word in block]
    places, lengths = [column.load() for column in cell], [column.load() for column in sides]
    for number in range(plan.ROUNDS):
        side, round_key = lengths[number % 2], keys[number % 4] + (number // 4 * plan.ROUND_KEY_STEP) % 2**32
        distance = (round_hash(places[1 - number % 2], round_key).to(np.uint64) * side.to(np.uint64)) >> 32
        places[number % 2] = moved_back(places[number % 2], distance.to(np.uint32), side)
    out.store(places[0].to(np.uint64) * lengths[1].to(np.uint64) + places[1].to(np.uint64))


@helper
def _shuffle(sources: Table, key: Key, leaves: LongWords, counts: LongWords, out: LongWords) -> None:
    """Each position's item, from how many came to its source before it."""
    cell = scratch(TILE, np.uint32), scratch(TILE, np.uint32)
    sides = scratch(TILE, np.uint32), scratch(TILE, np.uint32)
    passes, numbers, cells = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    pending, left = scratch(TILE, np.uint64), leaves.size
    for at in range(left):
        pending[at] = at
        passes[at], cells[at] = divmod(counts[at], np.uint64(sources[leaves[at], SIZE]))
    while left:  # a cell past its source's end goes round again
        for at in range(left):
            source = sources[leaves[pending[at]]]
            numbers[at], sides[0][at], sides[1][at] = source[NUMBER], source[ROWS], source[COLUMNS]
            cell[0][at], cell[1][at] = divmod(cells[at], np.uint64(source[COLUMNS]))
        _network(whole_vectors(left, _LANES), cell, sides, passes, numbers, key, cells)
        outside = 0
        for at in range(left):
            source, image = sources[leaves[pending[at]]], cells[at]
            out[pending[at]] = np.uint64(source[START]) + image
            pending[outside], passes[outside], cells[outside] = pending[at], passes[at], image
            outside += image >= np.uint64(source[SIZE])
        left = outside


@kernel
def mixture(walk: Integers, position: int, key: Key, blend: Blend, _: int, itemsize: int, out: Bytes) -> None:
    nodes, counts, items = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    words, size, sources = scratch(WORDS, np.uint32), out.size // itemsize, blend.shares.size
    first_words(key, 2, words)
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, counts.view(np.int64))
        lanes, first_of_level = whole_vectors(count, _LANES), 1
        for at in range(lanes):
            nodes[at] = 1
        while first_of_level < sources:
            _descend(lanes, blend.shares, blend.lighter, np.uint64(sources), words.view(np.uint64)[0], nodes, counts)
            first_of_level *= 2
        for at in range(count):
            nodes[at] -= np.uint64(sources)
        _shuffle(blend.sources, key, nodes[:count], counts, items)
        store_integers(count, itemsize, items, out[done * itemsize :])


KERNELS = {Blend: CpuKernel(mixture, grain=2**12, is_quick=False)}
