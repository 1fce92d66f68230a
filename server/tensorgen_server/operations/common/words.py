"""The random words of a tile of positions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.bits.philox import philox
from tensorgen_server.compiler.jit import helper, kernel, scratch, unchecked, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import PHILOX_LANES
from tensorgen_server.compiler.types import Integers, LongWords, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import EVERY_INDEX, TILE, count_up, find_runs

_BLOCK_BYTES = 16
_BLOCKS = TILE + 2 * PHILOX_LANES
WORDS = 4 * _BLOCKS
"""Room for a tile's words: no element needs more than one block of four, and the rest is slack for whole vectors."""


def block_halves(low: Vector, high: Vector, key: Sequence[Vector]) -> tuple[Vector, Vector]:
    """The first and the last two words of the blocks with these counters, as uint64 lanes."""
    k0, k1, c2, c3 = (word.view(np.uint64) for word in key)
    a, b, c, d = philox((low.view(np.uint64), high.view(np.uint64), c2, c3), (k0, k1))
    return a.joined(b), c.joined(d)


@vector_loop(lanes=PHILOX_LANES)
def _blocks(counters: Column, key: Sequence[Vector], words: Column) -> None:
    counter = counters.load(np.uint64)
    words.store(*block_halves(counter, counter >> 32, key))


@vector_loop(lanes=PHILOX_LANES)
def _successive_blocks(first: Vector, key: Sequence[Vector], words: Column) -> None:
    """For counters that share their upper half, which makes a part of the first three rounds the same for all."""
    words.store(*block_halves(words.ramp(first), first >> 32, key))


@vector_loop(lanes=32)
def _copy(source: Column, target: Column) -> None:
    target.store(source.load())


@helper
def encrypt(counters: Integers, count: int, key: Key, words: Words) -> None:
    """Writes the blocks with these counters. It reads and writes whole vectors, so both arrays need a tile's room."""
    _blocks(whole_vectors(count, PHILOX_LANES), counters, key, words)


@helper
def first_words(key: Key, count: int, words: Words) -> None:
    """Writes `count` words from the start of the stream."""
    blocks = scratch(WORDS, np.uint32)
    for done in range(0, count, TILE):
        taken = min(TILE, count - done)
        _successive_blocks(whole_vectors(taken, 4 * PHILOX_LANES) // 4, done // 4, key, blocks)
        _copy(taken, blocks, words[done:])


@helper
def tile_bits(walk: Integers, position: int, count: int, key: Key, shift: int, words: Words) -> int:
    """Writes the bits of every position, where a block serves 2**shift. Returns at which byte of `words` they start."""
    starts, lengths, counters = scratch(TILE, np.int64), scratch(TILE, np.int64), scratch(_BLOCKS, np.int64)
    runs = find_runs(walk, position, count, starts, lengths)
    each, blocks = _BLOCK_BYTES >> shift, 0
    for run in range(runs):
        first = starts[run] >> shift
        needed = ((starts[run] + lengths[run] - 1) >> shift) - first + 1
        if runs == 1 and first >> 32 == (first + needed) >> 32:
            _successive_blocks(whole_vectors(needed, PHILOX_LANES), first, key, words)
            return int(starts[0] - (first << shift)) * each
        if needed == 1:
            counters[blocks] = first
        else:
            count_up(counters[blocks:], first, needed)
        starts[run] = _BLOCK_BYTES * blocks + (starts[run] - (first << shift)) * each  # from here on, its first byte
        blocks += needed
    scattered, at = scratch(WORDS, np.uint32), 0
    encrypt(counters, blocks, key, scattered)
    source, target = scattered.view(np.uint8), words.view(np.uint8)
    for run in range(runs):
        _copy(whole_vectors(lengths[run] * each, 32), source[starts[run] :], target[at:])
        at += lengths[run] * each
    return 0


@helper
def tile_words(walk: Integers, position: int, count: int, key: Key, each: int, words: Words) -> int:
    """Writes `each` (1, 2 or 4) words for every position, and returns where in `words` they start."""
    return tile_bits(walk, position, count, key, 2 - each // 2, words) // 4


@kernel
def _write_double_words(walk: Integers, position: int, key: Key, out: LongWords) -> None:
    """Writes `bits(i, 2)` for each index i of the walk."""
    words = scratch(WORDS, np.uint32)
    for done in range(0, out.size, TILE):
        count = min(TILE, out.size - done)
        start = tile_words(walk, position + done, count, key, 2, words)
        _copy(2 * count, words[start:], out[done:].view(np.uint32))


def draw(key: Key, first: int, count: int) -> LongWords:
    """Returns `bits(i, 2)` for `count` indices from `first` on, for a plan that is random."""
    bits = np.empty(count, np.uint64)
    unchecked(_write_double_words)(EVERY_INDEX, first, key, bits)
    return bits
