"""Tensors that are drawn from a Mersenne Twister."""

from __future__ import annotations

from collections.abc import Callable

from tensorgen.values.arguments import Array
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.cursors.sources import Source


class EvenSource(Source[Twister]):
    """A source whose elements all take the same number of words, so that it can jump."""

    can_jump = True
    step = 2**18
    words_each: int

    def skip(self, count: int) -> None:
        self.bits.discard(count * self.words_each)


class TwisterSource(EvenSource):
    """A source that draws the words first, and then calls `convert(words, out)` to make the elements."""

    def __init__(self, twister: Twister, words_each: int, convert: Callable[[Array, Array], None]) -> None:
        self.bits = twister
        self.words_each = words_each
        self._convert = convert

    def produce(self, out: Array) -> None:
        self._convert(self.bits.draw(out.size * self.words_each), out)
