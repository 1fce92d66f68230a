"""Tensors that are drawn from a Mersenne Twister."""

from __future__ import annotations

from collections.abc import Callable

from tensorgen.values.arguments import Array
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.cursors.sources import Source


class TwisterSource(Source[Twister]):
    """Elements that each take the same number of words. `convert(words, out)` makes them."""

    can_jump = True
    step = 2**18

    def __init__(self, twister: Twister, words_each: int, convert: Callable[[Array, Array], None]) -> None:
        self.bits, self._words_each, self._convert = twister, words_each, convert

    def produce(self, out: Array) -> None:
        self._convert(self.bits.draw(out.size * self._words_each), out)

    def skip(self, count: int) -> None:
        self.bits.discard(count * self._words_each)
