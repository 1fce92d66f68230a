"""The interface through which a framework's generator produces a tensor in order."""

from __future__ import annotations

import abc
import copy
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import Twister

BitsT = TypeVar("BitsT", bound=Pcg | Twister)
_S = TypeVar("_S", bound="Source[Any]")


class Source(abc.ABC, Generic[BitsT]):
    """Produces a tensor's elements from first to last. By default it skips elements by drawing them."""

    bits: BitsT
    dtype: np.dtype[Any]
    """The dtype of the elements. Only a source that skips by drawing needs it."""
    can_jump = False
    """Whether `skip` is fast for any count. If so, threads can split a long read, each with its own `fork`."""
    min_jump = 2**8
    """Below this many elements, drawing and discarding is faster than a jump. It must be less than `step`."""
    block = 2**16
    """The maximum number of elements to produce at once. Their random words must fit in the L2 cache."""
    step = 2**17
    """The maximum number of elements in one thread's step. A part must be larger to be worth a thread."""
    memory = 0
    """The memory that `prepare` allocates, in bytes."""

    def prepare(self) -> Iterator[None]:
        """Returns the steps that must run before the first element."""
        return iter(())

    @abc.abstractmethod
    def produce(self, out: Array) -> None:
        """Writes the next elements. `out` is never empty."""

    def read(self, out: Array) -> None:
        """Writes any number of the next elements."""
        for done in range(0, out.size, self.block):
            self.produce(out[done : done + self.block])

    def skip(self, count: int) -> None:
        """Skips the next elements. `count` is at least 1."""
        self.read(np.empty(count, self.dtype))

    def fork(self: _S) -> _S:
        """Returns an independent copy at the same position."""
        twin = copy.copy(self)
        twin.bits = self.bits.copy()
        return twin

    def state(self) -> bytes:
        """Returns the generator's position, once every element has been produced or skipped."""
        return self.bits.state()
