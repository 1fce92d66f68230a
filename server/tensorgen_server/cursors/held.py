"""The cursor for results that must be built whole before any part is known."""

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
"""The most items in a shuffle or selection that is held whole."""

_LONGEST_COPY = 2**20  # in one step

_SHORT_SHUFFLE = 2**14
"""One of up to this many items is built in one step."""

Built: TypeAlias = tuple[Array, bytes]
"""An array, and the next state if it is for a generator."""


class Holding:
    """One array in the making. Any number of cursors, on any threads, may take its steps."""

    built: Built | None = None

    def __init__(self, build: Callable[[], Steps[Built]]) -> None:
        self._build, self._lock = build, Lock()
        self._steps: Steps[Built] | None = None

    def step(self) -> Built | None:
        """After a step that never ended, for an exception or a fork, the others start again."""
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
    """For one cursor alone, which needs no lock."""

    def __init__(self, build: Callable[[], Steps[Built]]) -> None:
        self._build = build

    def step(self) -> Built:
        self.built = self.built or finish(self._build())
        return self.built


class HeldCursor(Cursor):
    """Has an array built, and then serves a selection of it."""

    key: Hashable | None = None
    """If set, cursors with the same one may share their `holding`."""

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
            count, start = min(out.size, _LONGEST_COPY), selection.first + self._position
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
    """For a framework's shuffle of n items, or its start. `build` must start from the beginning at each call."""
    holding = _ShortHolding(build) if n <= _SHORT_SHUFFLE else Holding(build)
    cursor = HeldCursor(holding, n, bytes_each, job.selection, job.offset)
    if n > STEP:  # a shorter one is not worth the place of another
        cursor.key = job.recipe, job.state
    return cursor
