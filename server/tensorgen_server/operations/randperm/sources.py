"""Computes many shuffles at once: one for each pass through each source of a mixture, or for each shard."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.bits.philox import philox
from tensorgen_server.compiler.jit import helper, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Integers, LongWords, Table
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.randperm.cpu import moved_back, round_hash

ROUNDS = 24
"""Enough rounds for even the smallest grids, so that no source needs a table for each pass."""
ROUND_KEY_STEP = 0x9E3779B9

NUMBER, START, SIZE, ROWS, COLUMNS = range(5)
FIELDS = 5
"""The number of fields in a source's row of the table."""

FORWARD, INVERSE = range(2)

_LANES = 32


def describe(numbers: Integers, starts: Integers, sizes: Integers, out: Table) -> None:
    """Writes a row for each source. Its grid is that of `plan.sides_of`."""
    last = np.maximum(sizes, 1) - 1
    root = np.sqrt(last).astype(np.int64)
    root -= root * root > last  # float64 may have rounded up, and never down
    rows = (root + 2) & -2
    out[:, NUMBER] = numbers
    out[:, START] = starts
    out[:, SIZE] = sizes
    out[:, ROWS] = rows
    out[:, COLUMNS] = last // rows + 1


@vector_loop(lanes=_LANES, variants=(FORWARD, INVERSE))
def _network(
    direction: int,
    cell: Sequence[Column],
    sides: Sequence[Column],
    passes: Column,
    numbers: Column,
    key: Sequence[Vector],
    out: Column,
) -> None:
    """Runs randperm's Feistel network, with a separate grid and separate keys in each lane."""
    k0, k1, c2, c3 = (word.view(np.uint64) for word in key)
    block = philox((passes.load(), passes.load() >> 32, c2 ^ (numbers.load() + 1), c3), (k0, k1))
    keys = [word.to(np.uint32) for word in block]
    places, lengths = [column.load() for column in cell], [column.load() for column in sides]
    for number in reversed(range(ROUNDS)) if direction == INVERSE else range(ROUNDS):
        side, round_key = lengths[number % 2], keys[number % 4] + (number // 4 * ROUND_KEY_STEP) % 2**32
        product = round_hash(places[1 - number % 2], round_key).to(np.uint64) * side.to(np.uint64)
        distance = (product >> 32).to(np.uint32)
        places[number % 2] = moved_back(places[number % 2], side - distance if direction == INVERSE else distance, side)
    out.store(places[0].to(np.uint64) * lengths[1].to(np.uint64) + places[1].to(np.uint64))


@helper
def shuffle_tile(
    sources: Table, key: Key, direction: int, which: LongWords, passes: LongWords, cells: LongWords, out: LongWords
) -> None:
    """Writes the image of each cell in the shuffle of the source in row `which`. It overwrites `passes` and `cells`."""
    cell = scratch(TILE, np.uint32), scratch(TILE, np.uint32)
    sides = scratch(TILE, np.uint32), scratch(TILE, np.uint32)
    numbers, pending, left = scratch(TILE, np.uint64), scratch(TILE, np.uint64), which.size
    for at in range(left):
        pending[at] = at
    while left:  # a cell past its source's end is permuted again
        for at in range(left):
            source = sources[which[pending[at]]]
            numbers[at], sides[0][at], sides[1][at] = source[NUMBER], source[ROWS], source[COLUMNS]
            cell[0][at], cell[1][at] = divmod(cells[at], np.uint64(source[COLUMNS]))
        _network(whole_vectors(left, _LANES), direction, cell, sides, passes, numbers, key, cells)
        outside = 0
        for at in range(left):
            place, image = pending[at], cells[at]
            out[place] = image
            pending[outside], passes[outside], cells[outside] = place, passes[at], image
            outside += image >= np.uint64(sources[which[place], SIZE])
        left = outside
