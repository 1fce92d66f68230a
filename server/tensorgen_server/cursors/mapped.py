"""The cursors for elements that are a function of their flat index."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers
from tensorgen_server.interface import IndexedCursor, Job
from tensorgen_server.operations.common.walk import walk_of, write_indices

BLOCK = 2**14
"""The number of elements passed from one kernel to the next at a time. They fit in the L2 cache."""

_MAPPED_BLOCK = 2 * BLOCK
"""A larger block for these cursors.

The Python between their kernels costs more than the cache saves, especially when threads share the GIL.
"""


class WalkingCursor(IndexedCursor):
    """Calls `function(walk, position, out)` a block at a time."""

    grain = 2**16
    """The minimum number of consecutive elements that is worth a separate thread."""

    def __init__(self, job: Job, function: Callable[[Integers, int, Array], None], state: bytes = b"") -> None:
        super().__init__(job)
        self._function = function
        self._state = state

    def compute(self, position: int, out: Array) -> None:
        walk, start = walk_of(self.job.selection, position, out.size)
        for done in range(0, out.size, _MAPPED_BLOCK):
            self._function(walk, start + done, out[done : done + _MAPPED_BLOCK])

    def next_state(self) -> bytes:
        return self._state


class MappedCursor(WalkingCursor):
    """Calls `function(indices, out)` a block at a time. The function may overwrite the indices."""

    def __init__(self, job: Job, function: Callable[[Integers, Array], None], state: bytes = b"") -> None:
        def compute(walk: Integers, position: int, out: Array) -> None:
            indices = np.empty(out.size, np.int64)
            unchecked(write_indices)(walk, position, indices)
            function(indices, out)

        super().__init__(job, compute, state)
