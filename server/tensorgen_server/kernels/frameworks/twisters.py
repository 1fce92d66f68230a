"""MT19937 and MT19937-64 (Matsumoto and Nishimura).

The state is the last 624 (312) words of the recurrence. That window slides by any number of words, so it needs no
position, and the next 227 (156) words depend only on known ones, so they are made a vector at a time.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen_server.kernels.arrays import Bytes, LongWords, Words
from tensorgen_server.kernels.compiler.jit import kernel, scratch
from tensorgen_server.kernels.compiler.loops import Column, vector_loop
from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.floats import NARROW_FLOATS
from tensorgen_server.kernels.frameworks.uniform import Bounds, store_excluding_high

WINDOW_BYTES = 2496
_STRETCH = 16384
_ROOM = WINDOW_BYTES + _STRETCH

# word size: (middle distance, twist, tempering as (shift, mask); a negative shift is to the left)
_CONSTANTS = {
    4: (397, 0x9908B0DF, ((11, -1), (-7, 0x9D2C5680), (-15, 0xEFC60000), (18, -1))),
    8: (
        156,
        0xB5026F5AA96619E9,
        ((29, 0x5555555555555555), (-17, 0x71D67FFFEDA60000), (-37, 0xFFF7EEE000000000), (43, -1)),
    ),
}
_MIDDLE_32, _MIDDLE_64 = (size * constants[0] for size, constants in _CONSTANTS.items())


def _next_words(size: int, line: Sequence[Column]) -> Vector:
    """Extends the recurrence, from its oldest, second, middle and newest places, and tempers the new words."""
    (oldest, second, middle, newest), (_, twist, tempering), kind = line, _CONSTANTS[size], f"u{size}"
    joined = oldest.load(kind) & ~0x7FFFFFFF | second.load(kind) & 0x7FFFFFFF
    word = middle.load(kind) ^ joined >> 1 ^ -(joined & 1) & twist
    newest.store(word)
    for shift, mask in tempering:
        word ^= (word >> shift if shift > 0 else word << -shift) & mask
    return word


@vector_loop(lanes=16, variants=_CONSTANTS)
def _words(size: int, line: Sequence[Column], out: Column) -> None:
    out.store(_next_words(size, line))


@vector_loop(lanes=16, variants=NARROW_FLOATS)
def _torch_floats(dtype: DType, line: Sequence[Column], bounds: Sequence[Vector], out: Column) -> None:
    u = (_next_words(4, line).view(np.int32) & 0xFFFFFF).to(np.float32) * 2.0**-24
    store_excluding_high(u, bounds, dtype, out)


@vector_loop(lanes=64)
def _copy(source: Column, target: Column) -> None:
    target.store(source.load())


@kernel
def draw(window: Bytes, word_size: int, out: Bytes) -> None:
    """Fills `out` with the next words, and slides the window past them."""
    line = scratch(_ROOM, np.uint8)
    places = line, line[word_size:], line[_MIDDLE_32 if word_size == 4 else _MIDDLE_64 :], line[WINDOW_BYTES:]
    _copy(WINDOW_BYTES, window, line)
    for done in range(0, out.size, _STRETCH):
        length = min(_STRETCH, out.size - done)
        _words(length // word_size, word_size, places, out[done:])
        _copy(WINDOW_BYTES, line[length:], line)
    _copy(WINDOW_BYTES, line, window)


@kernel
def draw_torch_floats(window: Bytes, bounds: Bounds, dtype: int, itemsize: int, out: Bytes) -> None:
    """Torch's uniform floats of up to 32 bits. In one loop, waiting for memory overlaps the arithmetic."""
    line, size = scratch(_ROOM, np.uint8), out.size // itemsize
    places = line, line[4:], line[_MIDDLE_32:], line[WINDOW_BYTES:]
    _copy(WINDOW_BYTES, window, line)
    for done in range(0, size, _STRETCH // 4):
        count = min(_STRETCH // 4, size - done)
        _torch_floats(count, dtype, places, bounds, out[done * itemsize :])
        _copy(WINDOW_BYTES, line[4 * count :], line)
    _copy(WINDOW_BYTES, line, window)


@kernel
def seed_32(seed: int, window: Words) -> None:
    """std::mt19937(seed)."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = 1812433253 * (window[j - 1] ^ window[j - 1] >> 30) + j


@kernel
def seed_64(seed: int, window: LongWords) -> None:
    """std::mt19937_64(seed)."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = np.uint64(6364136223846793005) * (window[j - 1] ^ window[j - 1] >> np.uint64(62)) + np.uint64(j)


@kernel
def seed_sequence(value: int, b: Words) -> None:
    """The 624 words that std::seed_seq{value} generates."""
    n = b.size
    for k in range(n):
        b[k] = 0x8B8B8B8B
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = np.int64(b[k] ^ b[p] ^ b[k - 1])
        r = 1664525 * (x ^ x >> 27)
        t = r + (1 if k == 0 else 1 + value if k == 1 else k)
        b[p] += r
        b[q] += t
        b[k] = t
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = np.int64(b[k] + b[p] + b[k - 1]) & 0xFFFFFFFF
        r = 1566083941 * (x ^ x >> 27)
        b[p] ^= r
        b[q] ^= r - k
        b[k] = r - k
