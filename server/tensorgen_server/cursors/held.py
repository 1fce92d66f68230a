"""The cursor for results that must be built whole before any part is known."""

from __future__ import annotations

from tensorgen.values.arguments import Array
from tensorgen.values.errors import ResourceExhausted
from tensorgen.values.selection import Selection
from tensorgen.values.steps import STEP, Steps
from tensorgen_server.interface import Cursor
from tensorgen_server.operations.common.walk import indices_of

MAX_HELD = 2**31 - 1
"""The most items in a shuffle or selection that is held whole."""

_LONGEST_COPY = 2**20  # in one step


class HeldCursor(Cursor):
    """Runs `build` to get an array and a generator's next state, then serves a selection of that array."""

    def __init__(
        self, build: Steps[tuple[Array, bytes]], items: int, bytes_each: int, selection: Selection, offset: int
    ) -> None:
        self.memory = items * bytes_each
        if items > MAX_HELD:
            raise ResourceExhausted(
                f"this profile must hold {items:,} items whole, in {self.memory:,} bytes; the limit is {MAX_HELD:,} "
                "items, within --max-memory. The native profile has no such limit",
                field="max_memory",
            )
        self._build = build
        self._built: tuple[Array, bytes] | None = None
        self._selection = selection
        self._position = offset

    def _step(self) -> tuple[Array, bytes] | None:
        if self._built is None:
            try:
                next(self._build)
            except StopIteration as end:
                self._built = end.value
        return self._built

    def fill(self, out: Array) -> int:
        if (built := self._step()) is None:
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
        return None if (built := self._step()) is None else built[1]

    def close(self) -> None:
        self._build.close()
        self._built = None
