"""The cursor for results that must be built completely, in memory, before any element is known."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeAlias

from tensorgen.values.arguments import Array
from tensorgen.values.errors import ResourceExhausted
from tensorgen.values.locks import Lock
from tensorgen.values.selection import Selection
from tensorgen.values.steps import STEP, Steps, finish
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.walk import indices_of

MAX_HELD = 2**31 - 1
"""The maximum number of items in a shuffle or selection that is held in memory."""

_MAX_COPY = 2**20  # elements copied in one step

_SHORT_SHUFFLE = 2**14
"""A shuffle of up to this many items is built in one step."""

Built: TypeAlias = tuple[Array, bytes]
"""An array, and the generator's next state if the call has a generator."""


class Holding:
    """An array that is built in steps. Any number of cursors, on any threads, may run those steps."""

    built: Built | None = None

    def __init__(self, build: Callable[[], Steps[Built]]) -> None:
        self._build = build
        self._lock = Lock()
        self._steps: Steps[Built] | None = None

    def step(self) -> Built | None:
        """Runs one step of the build. Returns the result if it is complete, and otherwise None.

        If an exception or a fork interrupts a step, the next call restarts the build.
        """
        with self._lock.current:
            if self.built is None:
                steps, self._steps = self._steps or self._build(), None
                try:
                    next(steps)
                    self._steps = steps
                except StopIteration as end:
                    self.built = end.value
        return self.built


class _ShortHolding(Holding):
    """A holding that belongs to one cursor, and so needs no lock. It builds the array in one step."""

    def __init__(self, build: Callable[[], Steps[Built]]) -> None:
        self._build = build

    def step(self) -> Built:
        self.built = self.built or finish(self._build())
        return self.built


class HeldCursor(Cursor):
    """Builds an array, and then serves a selection of it."""

    key: Hashable | None = None
    """If set, cursors with the same key may share their `holding`."""

    def __init__(self, holding: Holding, items: int, bytes_each: int, selection: Selection, offset: int) -> None:
        self.memory = items * bytes_each
        if items > MAX_HELD:
            raise ResourceExhausted(
                f"this profile must hold {items:,} items whole, in {self.memory:,} bytes; the limit is {MAX_HELD:,} "
                "items, within --max-memory. The native profile has no such limit",
                field="max_memory",
            )
        self.holding = holding
        self.is_part = selection.size < items
        self._selection = selection
        self._position = offset

    def fill(self, out: Array) -> int:
        if (built := self.holding.step()) is None:
            return 0
        selection = self._selection
        if selection.is_contiguous:
            count, start = min(out.size, _MAX_COPY), selection.first + self._position
            out[:count] = built[0][start : start + count]
        else:
            count = min(out.size, STEP)
            out[:count] = built[0][indices_of(selection, self._position, count)]
        self._position += count
        return count

    def next_state(self) -> bytes | None:
        return None if (built := self.holding.step()) is None else built[1]

    def close(self) -> None:
        if hasattr(self, "holding"):
            del self.holding


def shuffle_cursor(job: Job, n: int, build: Callable[[], Steps[Built]], bytes_each: int) -> Cursor:
    """Returns a cursor on a framework's shuffle of n items, or on a prefix of it.

    Each call of `build` must start from the beginning.
    """
    holding = _ShortHolding(build) if n <= _SHORT_SHUFFLE else Holding(build)
    cursor = HeldCursor(holding, n, bytes_each, job.selection, job.offset)
    if n > STEP:  # a shorter shuffle is not worth evicting another from the cache
        cursor.key = job.recipe, job.state
    return cursor
