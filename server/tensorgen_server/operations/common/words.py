"""Computes the random words for a tile of positions."""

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
from tensorgen_server.operations.common.walk import EVERY_INDEX, TILE, find_runs, run_shape, tile_indices

_BLOCK_BYTES = 16
_BLOCKS = TILE + 2 * PHILOX_LANES
WORDS = 4 * _BLOCKS
"""The buffer size for a tile's words: one block of four for each element, plus padding for complete vectors."""

_MIN_RUN = 6
"""In shorter runs it is faster to compute a block for each element than to share blocks."""


def block_halves(low: Vector, high: Vector, key: Sequence[Vector]) -> tuple[Vector, Vector]:
    """Returns the first two and the last two words of the blocks with these counters, as uint64 lanes."""
    k0, k1, c2, c3 = (word.view(np.uint64) for word in key)
    a, b, c, d = philox((low.view(np.uint64), high.view(np.uint64), c2, c3), (k0, k1))
    return a.joined(b), c.joined(d)


@vector_loop(lanes=PHILOX_LANES)
def _blocks(counters: Column, key: Sequence[Vector], words: Column) -> None:
    counter = counters.load(np.uint64)
    words.store(*block_halves(counter, counter >> 32, key))


@vector_loop(lanes=PHILOX_LANES)
def _successive_blocks(first: Vector, step: Vector, key: Sequence[Vector], words: Column) -> None:
    """Writes the blocks of evenly spaced counters that share their upper half.

    Part of the first three rounds is then the same for all of them.
    """
    words.store(*block_halves(words.ramp(first, step), first >> 32, key))


@vector_loop(lanes=8)
def _count(first: Vector, step: Vector, out: Column) -> None:
    out.store(out.ramp(first, step))


@vector_loop(lanes=16, variants=(1, 2, 3))
def _pick(shift: int, indices: Column, blocks: Column, out: Column) -> None:
    """Extracts each element's bits, where each element has its own block."""
    width = 8 * _BLOCK_BYTES >> shift
    offset = indices.load(np.uint64) * width
    lower, upper = blocks.load_fields(2, np.uint64)
    out.store(((offset & 64).equals(0).pick(lower, upper) >> (offset & 63)).to(f"u{width // 8}"))


@vector_loop(lanes=64, variants=(1, 2, 3))
def _mirror(shift: int, words: Column) -> None:
    """Reverses the order of the elements in each block. The loop's count is in bytes."""
    flipped = _BLOCK_BYTES - (_BLOCK_BYTES >> shift)
    data = words.load(np.uint8)
    words.store(data.permute([lane ^ flipped for lane in range(data.lanes)]))


@vector_loop(lanes=32)
def _copy(source: Column, target: Column) -> None:
    target.store(source.load())


@helper
def encrypt(counters: Integers, count: int, key: Key, words: Words) -> None:
    """Writes the blocks with these counters. It uses complete vectors, so both arrays need room for a tile."""
    _blocks(whole_vectors(count, PHILOX_LANES), counters, key, words)


@helper
def first_words(key: Key, count: int, words: Words) -> None:
    """Writes `count` words from the start of the stream."""
    blocks = scratch(WORDS, np.uint32)
    for done in range(0, count, TILE):
        taken = min(TILE, count - done)
        _successive_blocks(whole_vectors(taken, 4 * PHILOX_LANES) // 4, done // 4, 1, key, blocks)
        _copy(taken, blocks, words[done:])


@helper
def _scattered_bits(walk: Integers, position: int, count: int, key: Key, shift: int, words: Words) -> None:
    indices, counters, blocks = scratch(TILE, np.int64), scratch(TILE, np.int64), scratch(WORDS, np.uint32)
    tile_indices(walk, position, count, indices)
    for at in range(count):
        counters[at] = indices[at] >> shift
    encrypt(counters, count, key, blocks if shift else words)
    if shift:
        _pick(whole_vectors(count, 16), shift, indices, blocks, words)


@helper
def _bits_of_runs(walk: Integers, position: int, count: int, key: Key, shift: int, words: Words) -> int:
    """Writes the bits of runs with a stride of 1 or -1, and computes each block only once.

    The blocks of a descending run are computed in descending order, and then mirrored.
    """
    starts, lengths, counters = scratch(TILE, np.int64), scratch(TILE, np.int64), scratch(_BLOCKS, np.int64)
    runs = find_runs(walk, position, count, starts, lengths)
    _, step = run_shape(walk)
    each, last_place = _BLOCK_BYTES >> shift, (1 << shift) - 1
    first, blocks = starts[0] >> shift, 0
    for run in range(runs):
        place = (starts[run] if step > 0 else ~starts[run]) & last_place
        needed = ((place + lengths[run] - 1) >> shift) + 1
        is_successive = runs == 1 and first >> 32 == (first + step * needed) >> 32
        if not is_successive:
            _count(whole_vectors(needed, 8), starts[run] >> shift, step, counters[blocks:])
        starts[run] = _BLOCK_BYTES * blocks + place * each  # from here on, the run's first byte
        blocks += needed
    computed = words if runs == 1 else scratch(WORDS, np.uint32)
    if is_successive:
        _successive_blocks(whole_vectors(blocks, PHILOX_LANES), first, step, key, computed)
    else:
        encrypt(counters, blocks, key, computed)
    if step < 0 and shift:
        _mirror(whole_vectors(blocks * _BLOCK_BYTES, 64), shift, computed)
    if runs == 1:
        return int(starts[0])
    source, target, at = computed.view(np.uint8), words.view(np.uint8), 0
    for run in range(runs):
        _copy(whole_vectors(lengths[run] * each, 32), source[starts[run] :], target[at:])
        at += lengths[run] * each
    return 0


@helper
def tile_bits(walk: Integers, position: int, count: int, key: Key, shift: int, words: Words) -> int:
    """Writes the bits of every position, where a block serves 2**shift elements.

    Returns the byte offset in `words` at which the bits start.
    """
    length, step = run_shape(walk)
    if abs(step) == 1 and length >= _MIN_RUN:
        return _bits_of_runs(walk, position, count, key, shift, words)
    _scattered_bits(walk, position, count, key, shift, words)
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
        start = tile_words(walk, position + done, count, key, int(np.int64(2)), words)
        _copy(2 * count, words[start:], out[done:].view(np.uint32))


def draw(key: Key, first: int, count: int) -> LongWords:
    """Returns `bits(i, 2)` for `count` indices from `first` on, for plans that need random numbers."""
    bits = np.empty(count, np.uint64)
    unchecked(_write_double_words)(EVERY_INDEX, first, key, bits)
    return bits
