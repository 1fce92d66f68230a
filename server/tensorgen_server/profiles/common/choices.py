"""Weighted choice as in NumPy, torch and Python: a search for a random fraction in the cumulative weights."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.steps import parts
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Doubles, Integers
from tensorgen_server.cursors.sources import Source


@kernel
def _search(shares: Doubles, fractions: Doubles, out: Integers) -> None:
    """Writes how many of the ascending shares are at most each fraction. The binary searches run in lockstep."""
    out[:] = 0
    length = shares.size
    while length > 1:
        half = length // 2
        for at in range(out.size):
            out[at] += half * (shares[np.uint64(out[at] + half - 1)] <= fractions[at])
        length -= half


class Choices(Source[Any]):
    """NumPy's `choice(len(p), p=p)`. The other frameworks differ only in how they scale the sums and the fractions."""

    can_jump = True
    step = block = 2**14

    def __init__(self, weights: Any, fractions: Source[Any], summed_in: DType = DType.FLOAT64) -> None:
        self._weights = weights
        self._fractions = fractions
        self._summed_in = summed_in
        self.memory = 8 * len(weights)

    def prepare(self) -> Iterator[None]:
        sums = self._sums = np.empty(len(self._weights))
        for part in parts(sums.size):
            sums[part] = self._weights[part]
            running = sums[max(part.start - 1, 0) : part.stop]
            with np.errstate(over="ignore", under="ignore"):
                running[:] = np.cumsum(running, dtype=self._summed_in.dtype)
            yield
        self.total = float(sums[-1])
        if not 0 < self.total < math.inf:
            raise InvalidArgument.about("weights", self._weights, f"numbers whose sum fits {self._summed_in}")
        for part in parts(sums.size):
            self.scale_sums(sums[part])
            yield

    def scale_sums(self, sums: Array) -> None:
        """Scales a slice of the cumulative sums in place."""
        sums /= self.total

    def scale_fractions(self, fractions: Array) -> None:
        """Scales the random fractions in place."""

    def produce(self, out: Array) -> None:
        fractions = np.empty(out.size)
        self._fractions.produce(fractions)
        self.scale_fractions(fractions)
        _search(self._sums, fractions, out)

    def skip(self, count: int) -> None:
        self._fractions.skip(count)

    def fork(self) -> Choices:
        twin = copy.copy(self)
        twin._fractions = self._fractions.fork()
        return twin

    def state(self) -> bytes:
        return self._fractions.state()
