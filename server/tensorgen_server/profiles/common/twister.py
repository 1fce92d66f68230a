"""Tensors that are drawn from a Mersenne Twister."""

from __future__ import annotations

from collections.abc import Callable

from tensorgen.values.arguments import Array
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.cursors.sequential import Source


class TwisterSource(Source):
    """Elements that each take the same number of words. `convert(words, out)` makes them."""

    block = 2**16  # whose words stay in the second-level cache

    def __init__(self, twister: Twister, words_each: int, convert: Callable[[Array, Array], None]) -> None:
        self._twister, self.draws_per_skip, self._convert = twister, words_each, convert

    def produce(self, out: Array) -> None:
        self._convert(self._twister.draw(out.size * self.draws_per_skip), out)

    def skip(self, count: int) -> None:
        self._twister.discard(count * self.draws_per_skip)

    def state(self) -> bytes:
        return self._twister.state()
