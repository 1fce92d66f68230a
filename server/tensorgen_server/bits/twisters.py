"""MT19937 and MT19937-64 (Matsumoto and Nishimura).

The state is a window on the last 624 words of the recurrence (312 for MT19937-64). The window can slide by any number
of words, so the state needs no position. The next 227 (or 156) words depend only on known ones, so they are computed a
vector at a time.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.positions import SPARE_NORMAL, WINDOW_BYTES, bad_state
from tensorgen.values.seeds import Seed
from tensorgen_server.bits import jumps
from tensorgen_server.compiler.jit import helper, kernel, scratch, unchecked
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, LongWords, Words, signed
from tensorgen_server.compiler.vector import Vector

_T = TypeVar("_T", bound="Twister")

# These are cached because NumPy takes as long to look up a type's dtype as to make a view.
_BYTE = np.dtype(np.uint8)
_WORD = np.dtype(np.uint32)
_LONG_WORD = np.dtype(np.uint64)

SHORTEST_JUMP = 2**22
"""Below this many words, sliding the window is faster than a jump."""
_MAX_SPARE = 13
STRETCH = 16384
"""The number of bytes generated between two slides of the window."""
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
_MIDDLE_32 = 4 * _CONSTANTS[4][0]
_MIDDLE_64 = 8 * _CONSTANTS[8][0]


def _extend(size: int, line: Sequence[Column]) -> Vector:
    """Appends words to the recurrence and returns them. `line` holds the four views from `places_in`."""
    (oldest, second, middle, newest), twist, kind = line, _CONSTANTS[size][1], f"u{size}"
    joined = (oldest.load(kind) & ~0x7FFFFFFF) | (second.load(kind) & 0x7FFFFFFF)
    word = middle.load(kind) ^ (joined >> 1) ^ (-(joined & 1) & twist)
    newest.store(word)
    return word


def next_words(size: int, line: Sequence[Column]) -> Vector:
    """Appends words to the recurrence, and returns them tempered."""
    word = _extend(size, line)
    for shift, mask in _CONSTANTS[size][2]:
        word ^= (word >> shift if shift > 0 else word << -shift) & mask
    return word


@vector_loop(lanes=16, variants=_CONSTANTS)
def _words(size: int, line: Sequence[Column], out: Column) -> None:
    out.store(next_words(size, line))


@vector_loop(lanes=16, variants=_CONSTANTS)
def _untempered(size: int, line: Sequence[Column]) -> None:
    _extend(size, line)


@helper
def places_in(line: Bytes, word_size: int) -> tuple[Bytes, Bytes, Bytes, Bytes]:
    """Returns views of a buffer at the oldest, second, middle and newest word of the recurrence.

    The buffer must start with a window.
    """
    return line, line[word_size:], line[_MIDDLE_32 if word_size == 4 else _MIDDLE_64 :], line[WINDOW_BYTES:]


@vector_loop(lanes=64)
def _xor_bytes(source: Column, target: Column) -> None:
    target.store(target.load() ^ source.load())


@vector_loop(lanes=64)
def copy_bytes(source: Column, target: Column) -> None:
    target.store(source.load())


@helper
def write_words(window: Bytes, word_size: int, out: Bytes) -> None:
    """Fills `out` with the next words, and slides the window past them."""
    line = scratch(ROOM, np.uint8)
    copy_bytes(WINDOW_BYTES, window, line)
    for done in range(0, out.size, STRETCH):
        length = min(STRETCH, out.size - done)
        _words(length // word_size, word_size, places_in(line, word_size), out[done:])
        copy_bytes(WINDOW_BYTES, line[length:], line)
    copy_bytes(WINDOW_BYTES, line, window)


@kernel
def _draw(window: Bytes, word_size: int, out: Bytes) -> None:
    write_words(window, word_size, out)


@kernel
def _slide(count: int, word_size: int, window: Bytes) -> None:
    line = scratch(ROOM, np.uint8)
    copy_bytes(WINDOW_BYTES, window, line)
    for done in range(0, count * word_size, STRETCH):
        length = min(STRETCH, count * word_size - done)
        _untempered(length // word_size, word_size, places_in(line, word_size))
        copy_bytes(WINDOW_BYTES, line[length:], line)
    copy_bytes(WINDOW_BYTES, line, window)


@kernel
def _jump(polynomial: LongWords, word_size: int, window: Bytes, line: Bytes) -> None:
    """Jumps the window ahead by a polynomial from `jumps.power_of_x`.

    The low 31 bits of the oldest word are left undefined. No later word depends on them.
    """
    total = scratch(WINDOW_BYTES, np.uint8)
    total[:] = 0
    copy_bytes(WINDOW_BYTES, window, line)
    _untempered(jumps.DEGREE, word_size, places_in(line, word_size))
    for term in range(jumps.DEGREE):
        if (polynomial[term >> 6] >> np.uint64(term & 63)) & np.uint64(1):
            _xor_bytes(WINDOW_BYTES, line[term * word_size :], total)
    copy_bytes(WINDOW_BYTES, total, window)


@kernel
def seed_32(seed: int, window: Words) -> None:
    """Seeds the window as `std::mt19937(seed)` does."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = 1812433253 * (window[j - 1] ^ (window[j - 1] >> 30)) + j


@kernel
def _mix_in(key: Words, window: Words) -> None:
    """Completes the reference implementation's `init_by_array`, on a window that was seeded with 19650218."""
    at, mixed = 1, max(window.size, key.size)
    for step in range(mixed + window.size - 1):
        spread = np.int64(window[at - 1] ^ (window[at - 1] >> 30))
        if step < mixed:
            window[at] = (window[at] ^ (spread * 1664525)) + key[step % key.size] + step % key.size
        else:
            window[at] = (window[at] ^ (spread * 1566083941)) - at
        at += 1
        if at == window.size:
            window[0], at = window[at - 1], 1
    window[0] = 0x80000000


@kernel
def seed_64(seed: int, window: LongWords) -> None:
    """Seeds the window as `std::mt19937_64(seed)` does."""
    window[0] = seed
    for j in range(1, window.size):
        window[j] = np.uint64(6364136223846793005) * (window[j - 1] ^ (window[j - 1] >> np.uint64(62))) + np.uint64(j)


@kernel
def seed_sequence(value: int, b: Words) -> None:
    """Writes the 624 words that `std::seed_seq{value}` generates."""
    n = WINDOW_BYTES // 4  # a constant, so that `%` compiles without a division
    for k in range(n):
        b[k] = 0x8B8B8B8B
    last = np.int64(b[-1])  # keeps word k-1 in a register, so that no round waits on memory
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = np.int64(b[k] ^ b[p]) ^ last
        r = 1664525 * (x ^ (x >> 27))
        last = (r + (1 if k == 0 else 1 + value if k == 1 else k)) & 0xFFFFFFFF
        b[p] += r
        b[q] += last
        b[k] = last
    for k in range(n):
        p, q = (k + 306) % n, (k + 317) % n
        x = (np.int64(b[k] + b[p]) + last) & 0xFFFFFFFF
        r = 1566083941 * (x ^ (x >> 27))
        last = r - k
        b[p] ^= r
        b[q] ^= last
        b[k] = last


class Twister:
    """An MT19937 or MT19937-64 generator."""

    def __init__(self, word: np.dtype[np.unsignedinteger], state: bytes | None = None) -> None:
        # From a window of zeros every word is zero, and a rejection loop would never end.
        if state and (len(state) != WINDOW_BYTES or not any(state[8:])):
            raise bad_state(state)
        self._word = word
        self.window = np.frombuffer(bytearray(state), np.uint8) if state else np.empty(WINDOW_BYTES, np.uint8)

    @classmethod
    def mt32(cls: type[_T], seed: Seed, state: bytes | None = None) -> _T:
        """Returns an MT19937 at a saved state, or else seeded with a list of words or an integer's low 32 bits."""
        twister = cls(_WORD, state)
        if state:
            return twister
        window = twister.window.view(_WORD)
        if isinstance(seed, int):
            unchecked(seed_32)(seed % 2**32, window)
        else:
            unchecked(seed_32)(19650218, window)
            unchecked(_mix_in)(np.array(seed, _WORD), window)
        return twister

    @classmethod
    def mt64_direct(cls, seed: int) -> Twister:
        """Returns an MT19937-64 seeded with all 64 bits."""
        twister = cls(_LONG_WORD)
        unchecked(seed_64)(signed(seed), twister.window.view(_LONG_WORD))
        return twister

    @classmethod
    def mt64_sequence(cls, seed: int, state: bytes | None) -> Twister:
        """Returns an MT19937-64 at a saved state, or else seeded through a `seed_seq` of the low 32 bits."""
        twister = cls(_LONG_WORD, state)
        if not state:
            unchecked(seed_sequence)(seed % 2**32, twister.window.view(_WORD))
        return twister

    def draw(self, count: int) -> Array:
        """Returns the next words."""
        words = np.empty(count, self._word)
        unchecked(_draw)(self.window, self._word.itemsize, words.view(_BYTE))
        return words

    def draw_long(self, count: int) -> Array:
        """Returns 64-bit draws from an MT19937. Each takes two words, and the first is its upper half."""
        pairs = self.draw(2 * count).view(np.uint64)
        return (pairs << np.uint64(32)) | (pairs >> np.uint64(32))

    def discard(self, count: int) -> None:
        """Skips any number of words, in at most a few milliseconds."""
        size = self._word.itemsize
        if count >= SHORTEST_JUMP:
            polynomial = jumps.power_of_x(count - 1, 8 * size, *_CONSTANTS[size][:2])
            _jump(polynomial, size, self.window, np.empty(WINDOW_BYTES + size * jumps.DEGREE, np.uint8))
            count = 1  # drops the oldest word, whose low bits are undefined
        if count:
            _slide(count, size, self.window)

    def copy(self: _T) -> _T:
        """Returns an independent copy at the same position."""
        twin = copy.copy(self)
        twin.window = self.window.copy()
        return twin

    def state(self) -> bytes:
        """Returns the window: the last words of the recurrence, oldest first, untempered and little-endian."""
        return self.window.tobytes()


class SpareTwister(Twister):
    """The MT19937 of torch, RandomState and Python. It also stores the unused value of a pair of normal values."""

    spare: float | None = None

    @classmethod
    def of(cls, seed: Seed, state: bytes | None) -> SpareTwister:
        """Returns a generator at a saved state, or else a newly seeded one."""
        if not state:
            return cls.mt32(seed)
        twister = cls.mt32(seed, state[:WINDOW_BYTES])
        if rest := state[WINDOW_BYTES:]:
            if len(rest) != SPARE_NORMAL.size or not abs(SPARE_NORMAL.unpack(rest)[0]) < _MAX_SPARE:
                raise bad_state(rest)
            (twister.spare,) = SPARE_NORMAL.unpack(rest)
        return twister

    def state(self) -> bytes:
        return super().state() + (b"" if self.spare is None else SPARE_NORMAL.pack(self.spare))
