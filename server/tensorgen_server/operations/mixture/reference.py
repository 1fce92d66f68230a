"""Mixture in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import LOW, U64, double_words, multiply_high, philox
from tensorgen_server.operations.mixture import plan
from tensorgen_server.operations.mixture.plan import Blend
from tensorgen_server.operations.randperm.reference import feistel


def _descend(blend: Blend, salt: U64, nodes: U64, counts: U64) -> tuple[U64, U64]:
    """Each position's child of its node, and how many came to that child before it."""
    share, lighter = blend.shares[nodes], blend.lighter[nodes].astype(np.uint64)
    half = share >> 1
    point = counts * share + half
    stretch = multiply_high(counts, share) + (point < half)
    mixed = stretch * np.uint64(plan.STRETCH_MULTIPLIER) + nodes * np.uint64(plan.NODE_MULTIPLIER) + salt
    for shift, factor in plan.MIXERS:
        mixed = (mixed ^ (mixed >> shift)) * np.uint64(factor)
    start = np.minimum(np.maximum(mixed, half) - half, ~share + 1)
    is_lighter = (point >= start) & (point - start < share)
    before = stretch + ((point >= start) & ~is_lighter)
    return np.where(is_lighter, lighter, lighter ^ 1), np.where(is_lighter, before, counts - before)


def _items(key: Key, sources: U64, counts: U64) -> U64:
    number, start, size, rows, columns = sources.T
    passes, cells = np.divmod(counts, size)
    block = philox((passes & LOW, passes >> 32, (number + 1) ^ key[2], np.full_like(number, key[3])), key[:2])
    pending = np.ones(cells.size, bool)
    while pending.any():
        words = block[:, pending]
        keys = ((at, (words[at % 4] + at // 4 * plan.ROUND_KEY_STEP) & LOW) for at in range(plan.ROUNDS))
        cells[pending] = feistel(cells[pending], keys, rows[pending], columns[pending])
        pending = cells >= size
    items: U64 = start + cells
    return items


def elements(indices: U64, key: Key, blend: Blend, dtype: DType) -> Array:
    (salt,), leaves = double_words(key, np.zeros(1, np.uint64)), len(blend.sources)
    nodes, counts = np.ones_like(indices), indices.copy()
    while (inner := nodes < leaves).any():
        nodes[inner], counts[inner] = _descend(blend, salt, nodes[inner], counts[inner])
    return _items(key, blend.sources[nodes - leaves].view(np.uint64), counts).astype(dtype.dtype)
