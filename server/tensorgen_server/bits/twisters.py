"""MT19937 and MT19937-64 (Matsumoto and Nishimura).

The state is the last 624 (312) words of the recurrence. That window slides by any number of words, so it needs no
position, and the next 227 (156) words depend only on known ones, so they are made a vector at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.bits.states import bad_state
from tensorgen_server.compiler.jit import kernel, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, LongWords, Words, signed
from tensorgen_server.compiler.vector import Vector

_T = TypeVar("_T", bound="Twister")

WINDOW_BYTES = 2496
_DISCARDED = 2**16  # words at a time
STRETCH = 16384
"""Bytes made between two slides of the window."""
ROOM = WINDOW_BYTES + STRETCH

# word size: (middle distance, twist, tempering as (shift, mask); a negative shift is to the left)
_CONSTANTS = {
    4: (397, 0x9908B0DF, ((11, -1), (-7, 0x9D2C5680), (-15, 0xEFC60000), (18, -1))),
    8: (
        156,
        0xB5026F5AA96619E9,
        ((29, 0x5555555555555555), (-17, 0x71D67FFFEDA60000), (-37, 0xFFF7EEE000000000), (43, -1)),
    ),
}
MIDDLE_32, MIDDLE_64 = (size * constants[0] for size, constants in _CONSTANTS.items())


def next_words(size: int, line: Sequence[Column]) -> Vector:
    """Extends the recurrence, from its oldest, second, middle and newest places, and tempers the new words."""
    (oldest, second, middle, newest), (_, twist, tempering), kind = line, _CONSTANTS[size], f"u{size}"
    joined = (oldest.load(kind) & ~0x7FFFFFFF) | (second.load(kind) & 0x7FFFFFFF)
    word = middle.load(kind) ^ (joined >> 1) ^ (-(joined & 1) & twist)
    newest.store(word)
    for shift, mask in tempering:
        word ^= (word >> shift if shift > 0 else word << -shift) & mask
    return word


@vector_loop(lanes=16, variants=_CONSTANTS)
def _words(size: int, line: Sequence[Column], out: Column) -> None:
    out.store(next_words(size, line))


@vector_loop(lanes=64)
def copy_bytes(source: Column, target: Column) -> None:
    target.store(source.load())


@kernel
def draw(window: Bytes, word_size: int, out: Bytes) -> None:
    """Fills `out` with the next words, and slides the window past them."""
    line = scratch(ROOM, np.uint8)
    places = line, line[word_size:], line[MIDDLE_32 if word_size == 4 else MIDDLE_64 :], line[WINDOW_BYTES:]
    copy_bytes(WINDOW_BYTES, window, line)
    for done in range(0, out.size, STRETCH):
        length = min(STRETCH, out.size - done)
        _words(length // word_size, word_size, places, out[done:])
        copy_bytes(WINDOW_BYTES, line[length:], line)
    copy_bytes(WINDOW_BYTES, line, window)


@kernel
def seed_32(seed: int, window: Words) -> None:
    """std::mt19937(seed)."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = 1812433253 * (window[j - 1] ^ (window[j - 1] >> 30)) + j


@kernel
def seed_64(seed: int, window: LongWords) -> None:
    """std::mt19937_64(seed)."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = np.uint64(6364136223846793005) * (window[j - 1] ^ (window[j - 1] >> np.uint64(62))) + np.uint64(j)


@kernel
def seed_sequence(value: int, b: Words) -> None:
    """The 624 words that std::seed_seq{value} generates."""
    n = b.size
    for k in range(n):
        b[k] = 0x8B8B8B8B
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = np.int64(b[k] ^ b[p] ^ b[k - 1])
        r = 1664525 * (x ^ (x >> 27))
        t = r + (1 if k == 0 else 1 + value if k == 1 else k)
        b[p] += r
        b[q] += t
        b[k] = t
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = np.int64(b[k] + b[p] + b[k - 1]) & 0xFFFFFFFF
        r = 1566083941 * (x ^ (x >> 27))
        b[p] ^= r
        b[q] ^= r - k
        b[k] = r - k


class Twister:
    """MT19937 or MT19937-64."""

    def __init__(self, word: type[np.unsignedinteger], state: bytes | None = None) -> None:
        # From a window of zeros every word is zero, and a rejection loop would never end.
        if state and (len(state) != WINDOW_BYTES or not any(state[8:])):
            raise bad_state(state)
        self._word = np.dtype(word)
        self.window = np.frombuffer(bytearray(state or WINDOW_BYTES), np.uint8)

    @classmethod
    def mt32(cls: type[_T], seed: int, state: bytes | None = None) -> _T:
        """MT19937 at a saved state, or else seeded with the low 32 bits."""
        twister = cls(np.uint32, state)
        if not state:
            seed_32(seed % 2**32, twister.window.view(np.uint32))
        return twister

    @classmethod
    def mt64_direct(cls, seed: int) -> Twister:
        """MT19937-64 seeded with all 64 bits."""
        twister = cls(np.uint64)
        seed_64(signed(seed), twister.window.view(np.uint64))
        return twister

    @classmethod
    def mt64_sequence(cls, seed: int, state: bytes | None) -> Twister:
        """MT19937-64 at a saved state, or else seeded through a seed_seq of the low 32 bits."""
        twister = cls(np.uint64, state)
        if not state:
            seed_sequence(seed % 2**32, twister.window.view(np.uint32))
        return twister

    def draw(self, count: int) -> Array:
        """The next words."""
        words = np.empty(count, self._word)
        draw(self.window, self._word.itemsize, words.view(np.uint8))
        return words

    def peek(self, count: int) -> Array:
        """The next words, which stay the next."""
        return Twister(self._word.type, self.window.tobytes()).draw(count)

    def discard(self, count: int) -> None:
        """Passes over words."""
        for done in range(0, count, _DISCARDED):
            self.draw(min(_DISCARDED, count - done))

    def state(self) -> bytes:
        """The window: the last words of the recurrence, oldest first, untempered and little-endian."""
        return self.window.tobytes()
