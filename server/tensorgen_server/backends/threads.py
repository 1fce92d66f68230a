"""Spreads one fill over the cores that this process may use."""

from __future__ import annotations

import os

from tensorgen.api.background import Helpers
from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div, round_up
from tensorgen_server.interface import Cursor, IndexedCursor
from tensorgen_server.operations.common.walk import TILE

PARTS_PER_THREAD = 8
"""More parts than threads, so that a thread which starts late or runs slowly holds up little."""


class Team:
    """Threads that help whichever thread is filling."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pid = 0
        self._helpers: Helpers | None = None

    def helpers(self) -> Helpers:
        """The pool, started anew after a fork, which threads do not survive."""
        if self._helpers is None or self._pid != os.getpid():
            self._helpers, self._pid = Helpers(self.size - 1, "tensorgen-cpu"), os.getpid()
        return self._helpers

    def close(self) -> None:
        """Ends the threads."""
        if self._helpers is not None and self._pid == os.getpid():
            self._helpers.close()
        self._helpers = None


class SharedCursor(Cursor):
    """Cuts each fill into parts of at least `grain` elements, which the team's threads take one after another.

    A fill writes at most `longest` elements.
    """

    def __init__(self, cursor: IndexedCursor, team: Team, grain: int, longest: int) -> None:
        self._cursor, self._team, self._grain, self._longest = cursor, team, grain, longest

    def fill(self, out: Array) -> int:
        cursor, team, out = self._cursor, self._team, out[: self._longest]
        parts = min(out.size // self._grain, PARTS_PER_THREAD * team.size)
        if parts < 2 or team.size == 1:
            return cursor.fill(out)
        length = round_up(ceil_div(out.size, parts), TILE)
        starts, position = iter(range(0, out.size, length)), cursor.position

        def work() -> None:
            for start in starts:
                cursor.compute(position + start, out[start : start + length])

        helping = [team.helpers().submit(work) for _ in range(min(parts, team.size) - 1)]
        try:
            work()
        finally:
            for helper in helping:
                if not helper.cancel():
                    helper.result()
        cursor.position += out.size
        return out.size

    def next_state(self) -> bytes | None:
        return self._cursor.next_state()
