"""Fetches a sampler's indices in blocks, one block ahead of their use."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable

import numpy as np

from tensorgen.api.background import Helpers, Pending
from tensorgen.values.arguments import Array

_NO_INDICES = np.empty(0, np.int64)


class Prefetcher:
    """Reads the indices at a range of positions. A thread fetches the next block while the current one is in use.

    Args:
        fetch: Returns the indices at some positions. It may return only the first of them.
        positions: All the positions, in order.
        block_sizes: The size of a block that the caller waits for, and the size of a prefetched block.
    """

    def __init__(self, fetch: Callable[[range], Array], positions: range, block_sizes: tuple[int, int]) -> None:
        self._fetch = fetch
        self._positions = positions
        self._first_size, self._later_size = block_sizes
        self._block = _NO_INDICES
        self._block_offset = 0
        self._next_block: Pending[Array] | None = None
        self._thread: Helpers | None = None
        self._pid = os.getpid()

    def read(self, offset: int, max_count: int) -> Array:
        """Returns the indices from `positions[offset]` on. The result is empty only at the end.

        `offset` must not be less than in the previous call. After an error, the same call can be made again.
        """
        if offset >= self._block_offset + self._block.size and offset < len(self._positions):
            self._advance(offset)
        start = offset - self._block_offset
        return self._block[start : start + max_count]

    def _advance(self, offset: int) -> None:
        """Makes the block at `offset` the current one, and starts to fetch the one after it."""
        if self._pid != os.getpid():  # After a fork, the thread and its fetch exist only in the parent.
            self._thread = self._next_block = None
            self._pid = os.getpid()
        pending = self._next_block if offset == self._block_offset + self._block.size else None
        self._next_block = None
        block = pending.result() if pending else self._fetch(self._positions[offset : offset + self._first_size])
        self._block = block
        self._block_offset = offset
        end = offset + block.size
        if following := self._positions[end : end + self._later_size]:
            if self._thread is None:
                self._thread = Helpers(1, "tensorgen-sampler")
                weakref.finalize(self, self._thread.close)
            self._next_block = self._thread.submit(functools.partial(self._fetch, following))

    def close(self) -> None:
        """Waits for the fetch in progress, and stops the thread."""
        if self._thread is not None:
            self._thread.close()
