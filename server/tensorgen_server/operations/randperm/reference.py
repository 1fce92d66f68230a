"""Randperm in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    LOW,
    U64,
    double_words,
    multiply_high,
    words,
)
from tensorgen_server.operations.randperm.plan import FEISTEL_MULTIPLIERS, SMALL_SHUFFLE, Grid


def _small_shuffle(key: Key, n: int) -> Array:
    """The whole of a shuffle of up to SMALL_SHUFFLE items: each item in turn takes a random place."""
    items = np.arange(n, dtype=np.uint64)
    table = [0] * n
    for item, place in enumerate(multiply_high(double_words(key, items)[0], items + 1).tolist()):
        table[item] = table[place]
        table[place] = item
    return np.array(table, np.int64)


def _round_keys(key: Key, grid: Grid) -> U64:
    """The first words of the stream."""
    return words(key, np.arange(grid.rounds, dtype=np.uint64), 1)[0]


def _feistel(cells: U64, keys: U64, grid: Grid) -> U64:
    moved, other = np.divmod(cells, np.uint64(grid.columns))
    side, other_side = np.uint64(grid.rows), np.uint64(grid.columns)
    for key in keys:
        mixed = ((other ^ key) * FEISTEL_MULTIPLIERS[0]) & LOW
        mixed = ((mixed ^ (mixed >> 15)) * FEISTEL_MULTIPLIERS[1]) & LOW
        moved, other = other, (moved + side - ((mixed * side) >> 32)) % side
        side, other_side = other_side, side
    permuted: U64 = moved * np.uint64(grid.columns) + other
    return permuted


def elements(indices: U64, key: Key, grid: Grid, dtype: DType) -> Array:
    if grid.n <= SMALL_SHUFFLE:
        values = _small_shuffle(key, grid.n)[indices]
    else:
        keys = _round_keys(key, grid)
        values = _feistel(indices, keys, grid)
        while (outside := values >= np.uint64(grid.n)).any():
            values[outside] = _feistel(values[outside], keys, grid)
    return values.astype(dtype.dtype)
