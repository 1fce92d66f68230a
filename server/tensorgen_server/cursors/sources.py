"""What a framework's generator must do for its tensor to be read in order."""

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
    """The elements of a whole tensor, from first to last. Unless it says more, it skips by drawing."""

    bits: BitsT
    dtype: np.dtype[Any]
    """Of the elements, for a source that skips by drawing."""
    can_jump = False
    """Whether `skip` is short for any count. Threads then share a long stretch, each with a `fork`."""
    least_jump = 2**8
    """Fewer elements than this are quicker to make and drop than to jump. It is less than `step`."""
    block = 2**16
    """The most elements to produce at once: few enough that their words stay in the second-level cache."""
    step = 2**17
    """The most elements in one thread's step, and what each must have more than to be worth a thread."""
    memory = 0
    """The bytes that `prepare` takes."""

    def prepare(self) -> Iterator[None]:
        """The steps that come before the first element."""
        return iter(())

    @abc.abstractmethod
    def produce(self, out: Array) -> None:
        """Writes the next elements, of which there is at least one."""

    def read(self, out: Array) -> None:
        """Writes any number of the next elements."""
        for done in range(0, out.size, self.block):
            self.produce(out[done : done + self.block])

    def skip(self, count: int) -> None:
        """Passes over the next elements, of which there is at least one."""
        self.read(np.empty(count, self.dtype))

    def fork(self: _S) -> _S:
        """One that goes on from here by itself."""
        twin = copy.copy(self)
        twin.bits = self.bits.copy()
        return twin

    def state(self) -> bytes:
        """The generator's position, once every element has been produced or skipped."""
        return self.bits.state()
