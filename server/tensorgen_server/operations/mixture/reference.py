"""Mixture in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.listed import Listed
from tensorgen_server.operations.common.reference import U64, double_words, multiply_high
from tensorgen_server.operations.mixture import tree
from tensorgen_server.operations.mixture.plan import Blend
from tensorgen_server.operations.randperm.reference import source_images
from tensorgen_server.operations.randperm.sources import SIZE, START


def _descend(blend: Blend, salt: U64, firsts: U64, nodes: U64, counts: U64) -> tuple[U64, U64]:
    """Returns the child that each position moves to, and how many earlier positions went to that child."""
    share, lighter = blend.shares[firsts + nodes], blend.lighter[firsts + nodes].astype(np.uint64)
    half = share >> 1
    point = counts * share + half
    stretch = multiply_high(counts, share) + (point < half)
    mixed = stretch * np.uint64(tree.STRETCH_MULTIPLIER) + nodes * np.uint64(tree.NODE_MULTIPLIER) + salt
    for shift, factor in tree.MIXERS:
        mixed = (mixed ^ (mixed >> shift)) * np.uint64(factor)
    start = np.minimum(np.maximum(mixed, half) - half, ~share + 1)
    is_lighter = (point >= start) & (point - start < share)
    before = stretch + ((point >= start) & ~is_lighter)
    return np.where(is_lighter, lighter, lighter ^ 1), np.where(is_lighter, before, counts - before)


def elements(indices: U64, key: Key, blend: Blend | Listed, dtype: DType) -> Array:
    if isinstance(blend, Listed):
        return blend.values[indices].astype(dtype.dtype)
    (salt,) = double_words(key, np.zeros(1, np.uint64))
    stages = np.searchsorted(blend.starts.view(np.uint64), indices, "right") - 1
    firsts, leaves = blend.firsts.view(np.uint64)[stages], np.diff(blend.firsts).view(np.uint64)[stages]
    nodes, counts = np.ones_like(indices), indices.copy()
    while (inner := nodes < leaves).any():
        nodes[inner], counts[inner] = _descend(blend, salt, firsts[inner], nodes[inner], counts[inner])
    places = firsts + nodes - leaves
    rows = blend.sources.view(np.uint64)[places]
    passes, cells = np.divmod(counts + blend.carried.view(np.uint64)[places], rows[:, SIZE])
    items: U64 = rows[:, START] + (source_images(key, rows, passes, cells) if blend.is_shuffled else cells)
    return items.astype(dtype.dtype)
