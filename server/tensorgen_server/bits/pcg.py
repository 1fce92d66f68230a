"""PCG64 (O'Neill, 2014), as a wrapper around NumPy's implementation."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from tensorgen.values.arguments import Array
from tensorgen.values.positions import PCG_STATE, pcg_at, pcg_position
from tensorgen.values.seeds import Seed
from tensorgen_server.bits.philox import LOW
from tensorgen_server.compiler.jit import helper, kernel, scratch, unchecked
from tensorgen_server.compiler.types import Words, signed

_POOL = 4

_FEW = 8192  # NumPy makes up to this many 32-bit draws one by one faster than `draw` can set up 64-bit draws.


@helper
def _hashed(value: int, constant: int, multiplier: int) -> tuple[int, int]:
    """Returns the hash of a word, and the constant for the next one."""
    following = constant * multiplier & LOW
    value = (value ^ constant) * following & LOW
    return value ^ (value >> 16), following


@kernel
def _expand(seed: int, out: Words) -> None:
    pool, constant = scratch(_POOL, np.int64), 0x43B0D7E5
    for at, word in enumerate((seed & LOW, (seed >> 32) & LOW, 0, 0)):
        pool[at], constant = _hashed(word, constant, 0x931E8875)
    for source in range(_POOL):
        for target in range(_POOL):
            if source != target:
                word, constant = _hashed(pool[source], constant, 0x931E8875)
                word = (0xCA01F9DD * pool[target] - 0x4973F715 * word) & LOW
                pool[target] = word ^ (word >> 16)
    constant = 0x8B51F9DD
    for at in range(out.size):
        out[at], constant = _hashed(pool[at % _POOL], constant, 0x58F38DED)


class QuickSeed(ISeedSequence):
    """Generates the same words as `np.random.SeedSequence` for a 64-bit seed, but faster.

    NumPy's class takes longer than drawing 4,096 floats.
    """

    def __init__(self, seed: int) -> None:
        self._seed = signed(seed)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        state = np.empty(n_words, dtype)
        unchecked(_expand)(self._seed, state.view(np.uint32))
        return state


class Pcg:
    """A PCG64 generator.

    Its state is 128 bits, the unused half of the last 64-bit draw, and the increment if that is not the seed's.
    """

    def __init__(self, seed: Seed, state: bytes | None) -> None:
        self._bits = pcg_at(QuickSeed(seed) if isinstance(seed, int) else np.array(seed, np.uint32), state or b"")
        self.generator = np.random.Generator(self._bits)
        self._has_increment = len(state or b"") > PCG_STATE.size

    def draw(self, count: int) -> Array:
        """Returns the next 32-bit draws."""
        if count <= _FEW:
            return self.generator.integers(2**32, size=count, dtype=np.uint32)
        saved = self._bits.state["has_uint32"]
        pairs, odd = divmod(count - saved, 2)
        if not (saved or odd):
            return self.draw_long(pairs).view(np.uint32)
        return np.concatenate([self.draw(saved), self.draw_long(pairs).view(np.uint32), self.draw(odd)])

    def draw_long(self, count: int) -> Array:
        """Returns the next 64-bit draws. The unused half of an earlier draw is kept."""
        return self._bits.random_raw(count)

    def jump(self, count: int) -> None:
        """Skips 64-bit draws."""
        before = self._bits.state
        self._bits.advance(count)
        if before["has_uint32"] or before["uinteger"]:  # restores the unused half, which `advance` drops
            self._bits.state = before | {"state": self._bits.state["state"]}

    def jump_halves(self, count: int) -> None:
        """Skips 32-bit draws. `count` must be at least 1."""
        count -= self._bits.state["has_uint32"]
        self._bits.advance(count // 2)
        if count % 2:
            self.generator.random(dtype=np.float32)  # takes one draw, far faster than asking for an integer

    def copy(self) -> Pcg:
        """Returns an independent copy at the same position."""
        twin = copy.copy(self)
        twin._bits = pcg_at(QuickSeed(0), b"")
        twin._bits.state = self._bits.state
        twin.generator = np.random.Generator(twin._bits)
        return twin

    def state(self) -> bytes:
        return pcg_position(self._bits.state, has_increment=self._has_increment)
