"""Randperm in plain NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.philox import LOW
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    double_words,
    multiply_high,
    philox,
    words,
)
from tensorgen_server.operations.randperm.plan import FEISTEL_MULTIPLIERS, SMALL_SHUFFLE, Grid, InverseGrid
from tensorgen_server.operations.randperm.sources import ROUND_KEY_STEP, ROUNDS


def _small_shuffle(key: Key, n: int) -> Array:
    """Returns a complete shuffle of up to SMALL_SHUFFLE items. Each item in order takes a random position."""
    items = np.arange(n, dtype=np.uint64)
    table = [0] * n
    for item, place in enumerate(multiply_high(double_words(key, items)[0], items + 1).tolist()):
        table[item] = table[place]
        table[place] = item
    return np.array(table, np.int64)


def feistel(cells: U64, keys: Iterable[tuple[int, Any]], rows: Any, columns: Any, is_inverse: bool = False) -> U64:
    """Returns the images of cells after the rounds in `keys`, which holds (round number, key) pairs."""
    cell, sides = list(np.divmod(cells, columns)), (rows, columns)
    for number, key in keys:
        place, other, side = cell[number % 2], cell[1 - number % 2], sides[number % 2]
        mixed = ((other ^ key) * FEISTEL_MULTIPLIERS[0]) & LOW
        mixed = ((mixed ^ (mixed >> 15)) * FEISTEL_MULTIPLIERS[1]) & LOW
        distance = (mixed * side) >> 32
        cell[number % 2] = (place + (distance if is_inverse else side - distance)) % side
    permuted: U64 = cell[0] * columns + cell[1]
    return permuted


def source_images(key: Key, sources: U64, passes: U64, cells: U64, is_inverse: bool = False) -> U64:
    """Returns the image of each cell in the shuffle of its own source and pass."""
    number, _, size, rows, columns = sources.T
    block = philox((passes & LOW, passes >> 32, (number + 1) ^ key[2], np.full_like(number, key[3])), key[:2])
    images, pending = cells.copy(), np.ones(cells.size, bool)
    while pending.any():
        own = block[:, pending]
        rounds = sorted(range(ROUNDS), reverse=is_inverse)
        keys = ((at, (own[at % 4] + at // 4 * ROUND_KEY_STEP) & LOW) for at in rounds)
        images[pending] = feistel(images[pending], keys, rows[pending], columns[pending], is_inverse)
        pending = images >= size
    return images


def elements(indices: U64, key: Key, grid: Grid | InverseGrid, dtype: DType) -> Array:
    is_inverse = isinstance(grid, InverseGrid)
    if grid.n <= SMALL_SHUFFLE:
        table = _small_shuffle(key, grid.n)
        values = (np.argsort(table) if is_inverse else table)[indices]
    else:
        keys = sorted(enumerate(words(key, np.arange(grid.rounds, dtype=np.uint64), 1)[0]), reverse=is_inverse)
        values, pending = indices.copy(), np.ones(indices.size, bool)
        while pending.any():
            values[pending] = feistel(values[pending], keys, np.uint64(grid.rows), np.uint64(grid.columns), is_inverse)
            pending = values >= np.uint64(grid.n)
    return values.astype(dtype.dtype)
