"""A Mersenne Twister's state, and uniform tensors drawn from one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.kernels.compiler.loops import DTYPE_CODES
from tensorgen_server.kernels.frameworks import twisters
from tensorgen_server.kernels.frameworks.uniform import Bounds
from tensorgen_server.kernels.parameters import signed
from tensorgen_server.profiles.cursors.mapped import BLOCK
from tensorgen_server.profiles.cursors.sequential import Source

_T = TypeVar("_T", bound="Twister")


def bad_state(state: bytes) -> InvalidArgument:
    """The error for a generator's position that is not this profile's."""
    return InvalidArgument.about("generator.position", state, "a state that a call in this profile returned")


class Twister:
    """MT19937 or MT19937-64."""

    def __init__(self, word: type[np.unsignedinteger], state: bytes | None = None) -> None:
        # From a window of zeros every word is zero, and a rejection loop would never end.
        if state and (len(state) != twisters.WINDOW_BYTES or not any(state[8:])):
            raise bad_state(state)
        self._word = np.dtype(word)
        self.window = np.frombuffer(bytearray(state or twisters.WINDOW_BYTES), np.uint8)

    @classmethod
    def mt32(cls: type[_T], seed: int, state: bytes | None = None) -> _T:
        """MT19937 at a saved state, or else seeded with the low 32 bits."""
        twister = cls(np.uint32, state)
        if not state:
            twisters.seed_32(seed % 2**32, twister.window.view(np.uint32))
        return twister

    @classmethod
    def mt64_direct(cls, seed: int) -> Twister:
        """MT19937-64 seeded with all 64 bits."""
        twister = cls(np.uint64)
        twisters.seed_64(signed(seed), twister.window.view(np.uint64))
        return twister

    @classmethod
    def mt64_sequence(cls, seed: int, state: bytes | None) -> Twister:
        """MT19937-64 at a saved state, or else seeded through a seed_seq of the low 32 bits."""
        twister = cls(np.uint64, state)
        if not state:
            twisters.seed_sequence(seed % 2**32, twister.window.view(np.uint32))
        return twister

    def draw(self, count: int) -> Array:
        """The next words."""
        words = np.empty(count, self._word)
        twisters.draw(self.window, self._word.itemsize, words.view(np.uint8))
        return words

    def peek(self, count: int) -> Array:
        """The next words, which stay the next."""
        return Twister(self._word.type, self.window.tobytes()).draw(count)

    def discard(self, count: int) -> None:
        """Passes over words."""
        for done in range(0, count, 4 * BLOCK):
            self.draw(min(4 * BLOCK, count - done))

    def state(self) -> bytes:
        """The window: the last words of the recurrence, oldest first, untempered and little-endian."""
        return self.window.tobytes()


class TwisterSource(Source):
    """Elements that each take the same number of words. `convert(words, out)` makes them."""

    def __init__(self, twister: Twister, words_each: int, convert: Callable[[Array, Array], None]) -> None:
        self._twister, self.draws_per_skip, self._convert = twister, words_each, convert

    def produce(self, out: Array) -> None:
        self._convert(self._twister.draw(out.size * self.draws_per_skip), out)

    def skip(self, count: int) -> None:
        self._twister.discard(count * self.draws_per_skip)

    def state(self) -> bytes:
        return self._twister.state()


def converter(kernel: Callable[..., None], bounds: Bounds, dtype: DType) -> Callable[[Array, Array], None]:
    """One of the uniform kernels, as `convert(words, out)`."""
    code = DTYPE_CODES[dtype]
    return lambda words, out: kernel(words, bounds, code, out.size, out.view(np.uint8))
