"""Spreads one fill over the cores that this process may use."""

from __future__ import annotations

import os
from collections.abc import Callable

from tensorgen.api.background import Helpers
from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div, round_up
from tensorgen_server.interface import Cursor, IndexedCursor
from tensorgen_server.operations.common.walk import TILE

PARTS_PER_THREAD = 8
"""More parts than threads, so that a thread which starts late or runs slowly holds up little."""


class Team:
    """A pool of threads that help the calling thread with a fill."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pid = 0
        self._helpers: Helpers | None = None

    def helpers(self) -> Helpers:
        """Returns the pool. It is restarted after a fork, which threads do not survive."""
        if self._helpers is None or self._pid != os.getpid():
            self._helpers = Helpers(self.size - 1, "tensorgen-cpu")
            self._pid = os.getpid()
        return self._helpers

    def share(self, size: int, grain: int, work: Callable[[slice], None]) -> None:
        """Splits `size` elements into parts of at least `grain`, and runs `work` on them here and in the pool."""
        parts = min(size // grain, PARTS_PER_THREAD * self.size)
        if parts < 2 or self.size == 1:
            work(slice(0, size))
            return
        length = round_up(ceil_div(size, parts), TILE)
        starts = iter(range(0, size, length))

        def take_parts() -> None:
            for start in starts:
                work(slice(start, min(start + length, size)))

        helping = [self.helpers().submit(take_parts) for _ in range(min(parts, self.size) - 1)]
        try:
            take_parts()
        finally:
            for helper in helping:
                if not helper.cancel():
                    helper.result()

    def close(self) -> None:
        """Ends the threads."""
        if self._helpers is not None and self._pid == os.getpid():
            self._helpers.close()
        self._helpers = None


class SharedCursor(Cursor):
    """Shares each fill, of up to `longest` elements, among a team."""

    def __init__(self, cursor: IndexedCursor, team: Team, grain: int, longest: int) -> None:
        self._cursor = cursor
        self._team = team
        self._grain = grain
        self._longest = longest

    def fill(self, out: Array) -> int:
        cursor = self._cursor
        position = self._cursor.position
        out = out[: self._longest]
        self._team.share(out.size, self._grain, lambda part: cursor.compute(position + part.start, out[part]))
        cursor.position += out.size
        return out.size

    def next_state(self) -> bytes | None:
        return self._cursor.next_state()
