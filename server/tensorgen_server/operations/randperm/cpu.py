"""Shuffles: a Feistel network on a grid, or Fisher-Yates for small n."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.compiler.floats import narrow
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Integers, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, contiguous_start, tile_indices
from tensorgen_server.operations.common.words import first_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.randperm import RANDPERM
from tensorgen_server.operations.randperm.plan import FEISTEL_MULTIPLIERS, SMALL_SHUFFLE, Grid, InverseGrid

_LANES = lanes_of(4, 4)
_PADDED_TILE = TILE + _LANES
_SMALL_WORDS = 2 * SMALL_SHUFFLE
_KEY_WORDS = 64
_INT64 = DType.INT64.code

_FORWARD = (12, False), (8, False), (8, True)
_NETWORKS = dict(enumerate((*network, is_inverse) for is_inverse in (False, True) for network in _FORWARD))
"""The separately compiled variants: (rounds, whether a side may exceed 2**31, whether it runs backwards)."""
_BACKWARDS = len(_FORWARD)


def round_hash(coordinate: Vector, key: Vector) -> Vector:
    """Hashes uint32 lanes. The other coordinate moves by `hash / 2**32` of its side's length."""
    mixed = (coordinate ^ key) * FEISTEL_MULTIPLIERS[0]
    return (mixed ^ (mixed >> 15)) * FEISTEL_MULTIPLIERS[1]


def moved_back(place: Vector, distance: Vector, side: Vector, is_long: bool = True) -> Vector:
    """Returns `(place - distance) mod side`, for a distance of at most `side`."""
    moved = place - distance
    return moved + (place < distance).pick(side, 0) if is_long else moved.min(moved + side)


@vector_loop(lanes=_LANES, variants=_NETWORKS)
def _network(variant: int, rows: Column, columns: Column, keys: Column, grid: Any, out: Column) -> None:
    """Runs the Feistel network. Each round moves one coordinate back by a hash of the other, modulo its side."""
    rounds, is_long, is_inverse = _NETWORKS[variant]
    cell, sides = [rows.load(), columns.load()], (grid.rows.to(np.uint32), grid.columns.to(np.uint32))
    for number in reversed(range(rounds)) if is_inverse else range(rounds):
        side = sides[number % 2]
        distance = round_hash(cell[1 - number % 2], keys.item(number)).scaled(side)
        cell[number % 2] = moved_back(cell[number % 2], side - distance if is_inverse else distance, side, is_long)
    out.store(cell[0].to(np.uint64) * sides[1].to(np.uint64) + cell[1].to(np.uint64))


@vector_loop(lanes=8)
def _along_row(rows: Column, columns: Column, row: Vector, column: Vector) -> None:
    rows.store(row.to(np.uint32))
    columns.store(columns.ramp(column.to(np.uint32)))


@vector_loop(lanes=16)
def _cells(indices: Column, width: Vector, reciprocal: Vector, rows: Column, columns: Column) -> None:
    row, column = indices.load(np.uint64).divided(width, reciprocal)
    rows.store(row.to(np.uint32))
    columns.store(column.to(np.uint32))


@vector_loop(lanes=16, variants=map(DType, RANDPERM.dtypes))
def _store(dtype: DType, values: Column, out: Column) -> None:
    value = values.load()
    if dtype.is_float and dtype is not DType.FLOAT64:
        out.store(narrow(value.to(np.int32).to(np.float32), dtype))
    else:
        out.store(value.to(dtype.dtype))


@helper
def _permute(rows: Words, columns: Words, count: int, keys: Words, grid: Grid, variant: int, out: Integers) -> None:
    """Writes the image of each cell. It writes complete vectors, so `count` is rounded up."""
    _network(whole_vectors(count, _LANES), variant, rows, columns, keys, grid, out)


@helper
def _find_cells(walk: Integers, position: int, count: int, width: int, rows: Words, columns: Words) -> None:
    """Writes the row and the column of each position. A contiguous tile needs only one division."""
    start = contiguous_start(walk)
    if start < 0:
        indices = scratch(TILE, np.int64)
        tile_indices(walk, position, count, indices)
        _cells(whole_vectors(count, 16), indices, np.uint64(width), ~np.uint64(0) // np.uint64(width), rows, columns)
        return
    row, column = divmod(start + position, width)
    done = 0
    while done < count:
        taken = min(count - done, width - column)
        _along_row(whole_vectors(taken, 8), rows[done:], columns[done:], row, column)
        done, row, column = done + taken, row + 1, 0


@helper
def _feistel_tile(
    walk: Integers, position: int, count: int, keys: Words, grid: Grid, variant: int, values: Integers
) -> None:
    rows, columns = scratch(_PADDED_TILE, np.uint32), scratch(_PADDED_TILE, np.uint32)
    _find_cells(walk, position, count, grid.columns, rows, columns)
    _permute(rows, columns, count, keys, grid, variant, values)
    # Cycle walking: a cell at or past n is permuted again until it is in range. Cells in the last row may exceed 2**63,
    # and so be negative.
    signs = 0
    for at in range(count):
        signs |= values[at] | (grid.n - 1 - values[at])
    if signs >= 0:
        return
    again = scratch(_LANES, np.int64)
    for at in range(count):
        while not 0 <= values[at] < grid.n:
            rows[0], columns[0] = divmod(np.uint64(values[at]), np.uint64(grid.columns))
            _permute(rows, columns, min(count, 1), keys, grid, variant, again)
            values[at] = again[0]


@vector_loop(lanes=8)
def _partners(words: Column, first: Vector, out: Column) -> None:
    """Writes each position's swap partner: the upper half of its 64-bit draw times (position + 1)."""
    out.store(words.load(np.uint64).multiply_high_narrow(out.ramp(first.to(np.uint64))).to(np.uint16))


@helper
def _fisher_yates(key: Key, n: int, table: Array) -> None:
    """Writes a small shuffle.

    Finding the partners first halves the time, because no swap waits for a multiplication.
    """
    words, partners = scratch(_SMALL_WORDS, np.uint32), scratch(SMALL_SHUFFLE, np.uint16)
    first_words(key, 2 * n, words)
    _partners(n, words, 1, partners)
    for at in range(n):
        other = partners[at]
        table[at] = table[other]
        table[other] = at


@helper
def _inverse_fisher_yates(key: Key, n: int, table: Array) -> None:
    forward = scratch(SMALL_SHUFFLE, np.uint16)
    _fisher_yates(key, n, forward)
    for at in range(n):
        table[forward[at]] = at


@helper
def _shuffle(
    walk: Integers, position: int, key: Key, grid: Grid, is_inverse: np.bool_, dtype: int, itemsize: int, out: Bytes
) -> None:
    variant = (0 if grid.rounds == 12 else 1 if grid.rows <= 2**31 else 2) + (_BACKWARDS if is_inverse else 0)
    values = scratch(_PADDED_TILE, np.int64)
    keys, table, size = scratch(_KEY_WORDS, np.uint32), scratch(SMALL_SHUFFLE, np.uint16), out.size // itemsize
    if grid.n > SMALL_SHUFFLE:
        first_words(key, grid.rounds, keys)
    elif is_inverse:
        _inverse_fisher_yates(key, grid.n, table)
    else:
        _fisher_yates(key, grid.n, table)
    for done in range(0, size, TILE):
        count, target = min(TILE, size - done), out[done * itemsize :]
        if grid.n <= SMALL_SHUFFLE:
            tile_indices(walk, position + done, count, values)
            for at in range(count):
                values[at] = table[np.uint64(values[at])]
        elif dtype == _INT64 and count == TILE:
            # Write directly to the output, so that memory stalls overlap the rounds.
            _feistel_tile(walk, position + done, count, keys, grid, variant, target[: 8 * TILE].view(np.int64))
            continue
        else:
            _feistel_tile(walk, position + done, count, keys, grid, variant, values)
        _store(count, dtype, values, target)


# These pass np.bool_, because Numba would compile the helper separately for a literal True and False.
@kernel
def randperm(walk: Integers, position: int, key: Key, grid: Grid, dtype: int, itemsize: int, out: Bytes) -> None:
    _shuffle(walk, position, key, grid, np.bool_(False), dtype, itemsize, out)


@kernel
def inverse(walk: Integers, position: int, key: Key, grid: InverseGrid, dtype: int, itemsize: int, out: Bytes) -> None:
    _shuffle(walk, position, key, Grid(*grid), np.bool_(True), dtype, itemsize, out)


@kernel
def device_table(key: Key, grid: Grid, out: Integers) -> None:
    """Writes the table that an accelerator needs: all of a small shuffle, or the round keys of a large one."""
    if grid.n <= SMALL_SHUFFLE:
        _fisher_yates(key, grid.n, out)
    else:
        keys = scratch(_KEY_WORDS, np.uint32)
        first_words(key, grid.rounds, keys)
        for at in range(grid.rounds):
            out[at] = keys[at]


KERNELS = {Grid: CpuKernel(randperm, grain=2**18), InverseGrid: CpuKernel(inverse, grain=2**18)}
