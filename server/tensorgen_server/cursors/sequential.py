"""The cursors for elements that a generator can only make in order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.selection import Selection, select
from tensorgen.values.steps import Steps, parts
from tensorgen_server.cursors.held import HeldCursor, Holding
from tensorgen_server.cursors.mapped import BLOCK
from tensorgen_server.cursors.sorting import SORT_BYTES, identity, stable_sort
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common import walk
from tensorgen_server.operations.common.constants import Overlay

_EVERYTHING = select((2**63 - 1,))
_EMPTY = np.empty(0, np.int64)
_STEPS_PER_JUMP = 64
"""The maximum number of steps in one thread's part of a fill.

Only an in-process caller offers a buffer that large. A server's messages are always smaller.
"""


class Threads(Protocol):
    """The host's thread pool."""

    size: int

    def share(self, size: int, grain: int, work: Callable[[slice], None]) -> None:
        """Splits `size` into slices of at least `grain`, and calls `work` on each."""


def sequential_cursor(job: Job, source: Source[Any], overlay: Overlay | None = None) -> Cursor:
    """Returns a cursor on a selection of a source.

    A selection that only moves forward is streamed. Any other is sorted, generated in that order, and held in memory.
    """
    selection, reader = job.selection, _Reader(source, job.recipe.size, overlay)
    cursor: Cursor
    if selection.is_rising:
        cursor = RisingCursor(reader, selection, job.offset)
    else:
        each, whole = SORT_BYTES + 2 * job.recipe.dtype.itemsize, select((selection.size,))
        cursor = HeldCursor(Holding(lambda: _reordered(job, reader)), selection.size, each, whole, job.offset)
    cursor.memory += source.memory
    if not source.can_jump:
        wanted = selection.size - job.offset
        last_needed = selection.greatest if wanted else -1
        cursor.skip = max((job.recipe.size if job.state is not None else last_needed + 1) - wanted, 0)
    return cursor


class _Reader:
    """Tracks a source's position, and keeps the last run of elements that was read from it."""

    def __init__(self, source: Source[Any], size: int, overlay: Overlay | None) -> None:
        self.source = source
        self._size = size
        self._overlay = overlay
        self._preparing = source.prepare()
        self._index = 0
        self._stretch: Array = _EMPTY

    def seek(self, index: int) -> bool:
        """Takes one step towards an index. Returns whether the source has reached it."""
        for _ in self._preparing:
            return False
        gap = index - self._index
        if gap > 0:
            count = gap if self.source.can_jump else min(gap, self.source.step)
            self.source.skip(count)
            self._index += count
        return self._index >= index

    def read(self, out: Array, threads: Threads | None = None) -> None:
        """Writes the next elements."""
        if threads is None:
            self.source.read(out)
        else:
            self._read_in_parts(out, threads)
        if self._overlay is not None:
            walk.overlay(
                *walk.walk_of(_EVERYTHING, self._index, out.size), self._overlay, out.itemsize, out.view(np.uint8)
            )
        self._index += out.size

    def _read_in_parts(self, out: Array, threads: Threads) -> None:
        """Splits a read between threads. Each part costs a jump, so each thread gets only one."""
        start = self.source

        def read_part(part: slice) -> None:
            source = start.fork()
            if part.start:
                source.skip(part.start)
            source.read(out[part])
            if part.stop == out.size:
                self.source = source

        threads.share(out.size, max(start.step, out.size // threads.size), read_part)

    def pick(self, indices: Array, out: Array) -> int:
        """Takes one step through ascending indices. Returns how many of their elements it wrote."""
        first = int(indices[0])
        if first >= self._index:  # otherwise it repeats an index of the last read
            start = self._index if self.source.can_jump and first - self._index < self.source.min_jump else first
            if not self.seek(start):
                return 0
            within = int(indices.searchsorted(min(start + min(BLOCK, self.source.step), self._size) - 1, "right"))
            self._stretch = np.empty(int(indices[within - 1]) - start + 1, out.dtype)
            self.read(self._stretch)
        count = int(indices.searchsorted(self._index))
        out[:count] = self._stretch[indices[:count] - (self._index - self._stretch.size)]
        return count

    def final_state(self) -> bytes | None:
        """Takes one step towards the end. Returns the generator's position once there, and until then None."""
        return self.source.state() if self.seek(self._size) else None


class RisingCursor(Cursor):
    """Streams a selection that only moves forward."""

    threads: Threads | None = None
    """If set, long reads are split between these threads, provided that the source can jump."""

    def __init__(self, reader: _Reader, selection: Selection, offset: int) -> None:
        self._reader = reader
        self._selection = selection
        self._position = offset
        self._pending: Array = _EMPTY  # the flat indices of the next positions

    def fill(self, out: Array) -> int:
        selection, source, threads = self._selection, self._reader.source, self.threads
        if selection.is_contiguous:
            if not self._reader.seek(selection.first + self._position):
                return 0
            is_shared = threads is not None and source.can_jump and out.size > 2 * source.step
            count = min(out.size, source.step * (_STEPS_PER_JUMP * threads.size if threads and is_shared else 1))
            self._reader.read(out[:count], threads if is_shared else None)
        else:
            if not self._pending.size:
                self._pending = walk.indices_of(selection, self._position, min(BLOCK, selection.size - self._position))
            count = self._reader.pick(self._pending[: out.size], out)
            self._pending = self._pending[count:]
        self._position += count
        return count

    def next_state(self) -> bytes | None:
        return self._reader.final_state()


def _reordered(job: Job, reader: _Reader) -> Steps[tuple[Array, bytes]]:
    size = job.selection.size
    indices = np.empty(size, np.int64)
    for part in parts(size):
        indices[part] = walk.indices_of(job.selection, part.start, part.stop - part.start)
        yield
    positions = yield from identity(size)
    keys, positions = yield from stable_sort(indices.view(np.uint64), positions, job.recipe.size.bit_length())
    result, picked = np.empty(size, job.recipe.dtype.dtype), np.empty(BLOCK, job.recipe.dtype.dtype)
    done = 0
    while done < size:
        count = reader.pick(keys[done : done + BLOCK].view(np.int64), picked)
        result[positions[done : done + count]] = picked[:count]
        done += count
        yield
    state = b"" if job.state is None else None
    while state is None:
        state = reader.final_state()
        yield
    return result, state
