"""The cursor for elements that are a function of their flat index."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.interface import IndexedCursor, Job
from tensorgen_server.kernels.arrays import Integers
from tensorgen_server.kernels.walk import flat_indices, walk_of

BLOCK = 2**14
"""Elements passed from one kernel to the next at a time: few enough to stay in the second-level cache."""


class MappedCursor(IndexedCursor):
    """Calls `function(indices, out)` a block at a time."""

    def __init__(self, job: Job, function: Callable[[Integers, Array], None], state: bytes = b"") -> None:
        super().__init__(job)
        self._function = function
        self._state = state
        self._walk = walk_of(job.selection)

    def compute(self, position: int, out: Array) -> None:
        indices = np.empty(min(out.size, BLOCK), np.int64)
        for done in range(0, out.size, BLOCK):
            part = out[done : done + BLOCK]
            flat_indices(self._walk, position + done, indices[: part.size])
            self._function(indices[: part.size], part)

    def next_state(self) -> bytes:
        return self._state
