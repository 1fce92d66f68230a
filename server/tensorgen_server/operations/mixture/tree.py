"""A binary tree over the sources with a nonzero weight. Each node splits its positions between its two children.

With m sources, nodes 1 to m-1 have the children 2v and 2v+1, and node m+i is source i.
"""

from __future__ import annotations

import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.steps import Steps
from tensorgen_server.compiler.jit import kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Integers, LongWords
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import WORDS, first_words

STRETCH_MULTIPLIER = 0x9E3779B97F4A7C15
NODE_MULTIPLIER = 0xD1B54A32D192ED03
MIXERS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)
"""The shifts and multipliers of SplitMix64 (Steele, Lea and Flood, 2014)."""

LANES = 16

_NODES_PER_STEP = 512


def build(weights: Array, shares: LongWords, lighter: Integers) -> Steps[None]:
    """Writes each node's lighter child, and that child's share of 2**64."""
    count, scale = weights.size, 128 - math.frexp(weights.max())[1]
    totals = [0] * count
    for first in range(0, count, _NODES_PER_STEP):
        yield
        totals += [int(math.ldexp(weight, scale)) for weight in weights[first : first + _NODES_PER_STEP].tolist()]
    for node in range(count - 1, 0, -1):
        left, right = totals[2 * node], totals[2 * node + 1]
        totals[node] = left + right
        shares[node] = max((min(left, right) << 64) // max(left + right, 1), 1)
        lighter[node] = 2 * node + 1 if right < left else 2 * node
        if node % _NODES_PER_STEP == 0:
            yield


@vector_loop(lanes=LANES)
def descend(shares: Column, lighter: Column, leaves: Vector, salt: Vector, nodes: Column, counts: Column) -> None:
    """Moves each position from its node to a child. Its count is the number of earlier positions at that node."""
    node, count = nodes.load(), counts.load()
    is_inner = node < leaves
    share, child = shares.gather(is_inner.pick(node, 0)), lighter.gather(is_inner.pick(node, 0)).view(np.uint64)
    half = share >> 1
    point = count * share + half
    stretch = count.multiply_high(share) + (point < half).to(np.uint64)
    mixed = stretch * STRETCH_MULTIPLIER + node * NODE_MULTIPLIER + salt
    for shift, factor in MIXERS:
        mixed = (mixed ^ (mixed >> shift)) * factor
    start = (mixed.max(half) - half).min(-share)
    is_reached, is_near = point >= start, point - start < share
    is_lighter, before = is_reached & is_near, stretch + (is_reached & ~is_near).to(np.uint64)
    nodes.store(is_inner.pick(is_lighter.pick(child, child ^ 1), node))
    counts.store(is_inner.pick(is_lighter.pick(before, count - before), count))


@kernel
def count_positions(key: Key, shares: LongWords, lighter: Integers, end: int, totals: LongWords) -> None:
    """Writes, for each node and leaf, how many of the positions before `end` reach it."""
    nodes, counts, words = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(WORDS, np.uint32)
    first_words(key, int(np.int64(2)), words)
    leaves, first, totals[1] = shares.size, 1, end
    while first < leaves:
        count = min(first, leaves - first, TILE)  # no node in a tile is another's child
        lanes = whole_vectors(count, LANES)
        for at in range(lanes):
            nodes[at] = first + min(at, count - 1)
            counts[at] = totals[nodes[at]]
        descend(lanes, shares, lighter, np.uint64(leaves), words.view(np.uint64)[0], nodes, counts)
        for at in range(count):
            totals[nodes[at]] = counts[at]
            totals[nodes[at] ^ np.uint64(1)] = totals[first + at] - counts[at]
        first += count
