"""The cursors for elements that a generator can only make in order."""

from __future__ import annotations

import abc

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.selection import Selection, select
from tensorgen.values.steps import Steps, parts
from tensorgen_server.cursors.held import HeldCursor
from tensorgen_server.cursors.mapped import BLOCK
from tensorgen_server.cursors.sorting import SORT_BYTES, identity, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common import walk
from tensorgen_server.operations.common.constants import Overlay

_LONGEST_SKIP = 2**21  # in one step
_WHOLE = select((2**63 - 1,))


class Source(abc.ABC):
    """The elements of a whole tensor, from first to last."""

    draws_per_skip = 1
    """What skipping one element costs; 0 if the generator can jump."""
    block = BLOCK
    """The most elements to produce at once."""
    step = 2**18
    """The most elements in one step."""

    @abc.abstractmethod
    def produce(self, out: Array) -> None:
        """Writes the next elements."""

    @abc.abstractmethod
    def skip(self, count: int) -> None:
        """Passes over the next elements."""

    @abc.abstractmethod
    def state(self) -> bytes:
        """The generator's position, once every element has been produced or skipped."""


def sequential_cursor(job: Job, source: Source, overlay: Overlay | None = None) -> Cursor:
    """Streams a selection that only moves forward. Any other is sorted, made in that order, and held."""
    selection, reader = job.selection, _Reader(source, job.recipe.size, overlay)
    cursor: Cursor
    if selection.is_rising:
        cursor = _RisingCursor(reader, selection, job.offset)
    else:
        each = SORT_BYTES + 2 * job.recipe.dtype.itemsize
        cursor = HeldCursor(_reordered(job, reader), selection.size, each, select((selection.size,)), job.offset)
    wanted = selection.size - job.offset
    last_needed = selection.greatest if wanted else -1
    end = job.recipe.size if job.state is not None else last_needed + 1
    cursor.skip = max(end - wanted, 0) * source.draws_per_skip
    return cursor


class _Reader:
    """A source, where it stands, and the last stretch that was read from it."""

    def __init__(self, source: Source, size: int, overlay: Overlay | None) -> None:
        self._source, self._size, self._overlay = source, size, overlay
        self.step = source.step
        self._index = 0
        self._stretch: Array = np.empty(0)

    def seek(self, index: int) -> bool:
        """Takes one step towards an index, and says whether it is there."""
        gap = index - self._index
        if gap > 0:
            count = min(gap, _LONGEST_SKIP) if self._source.draws_per_skip else gap
            self._source.skip(count)
            self._index += count
        return self._index >= index

    def read(self, out: Array) -> None:
        """The next elements."""
        for done in range(0, out.size, self._source.block):
            self._source.produce(out[done : done + self._source.block])
        if self._overlay is not None:
            walk.overlay(*walk.walk_of(_WHOLE, self._index, out.size), self._overlay, out.itemsize, out.view(np.uint8))
        self._index += out.size

    def pick(self, indices: Array, out: Array) -> int:
        """Takes one step on rising indices, and returns how many of their elements it wrote."""
        first = int(indices[0])
        if first >= self._index:  # else it repeats an index of the last stretch
            if not self.seek(first):
                return 0
            within = int(np.searchsorted(indices, min(first + BLOCK - 1, self._size - 1), "right"))
            self._stretch = np.empty(int(indices[within - 1]) - first + 1, out.dtype)
            self.read(self._stretch)
        count = int(np.searchsorted(indices, self._index))
        out[:count] = self._stretch[indices[:count] - (self._index - self._stretch.size)]
        return count

    def final_state(self) -> bytes | None:
        """Takes one step towards the end, and there returns the generator's position."""
        return self._source.state() if self.seek(self._size) else None


class _RisingCursor(Cursor):
    def __init__(self, reader: _Reader, selection: Selection, offset: int) -> None:
        self._reader, self._selection, self._position = reader, selection, offset
        self._pending: Array = np.empty(0, np.int64)  # the flat indices of the next positions

    def fill(self, out: Array) -> int:
        selection = self._selection
        if selection.is_contiguous:
            count = min(out.size, self._reader.step) if self._reader.seek(selection.first + self._position) else 0
            self._reader.read(out[:count])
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
