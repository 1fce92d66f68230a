"""Keeps the last few large things between calls, in memory that no call is using."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tensorgen.values.locks import Lock
from tensorgen_server.engine.admission import Limits

_MOST = 4


class Spare:
    """Whenever a call takes memory, the least recently used are dropped until the rest fit in what is left."""

    def __init__(self, limits: Limits, is_embedded: bool = False) -> None:
        self._memory, self._processes, self._lock = limits.memory, limits.processes, Lock()
        # Over a fast link a large request can be whole before it is found late, and so before anything is dropped.
        self._left_free = 0 if is_embedded else min(limits.settings.max_request_bytes, limits.memory.most // 4)
        self._kept: dict[Hashable, tuple[Any, int]] = {}  # the most recently used last
        limits.after_taking_memory.append(lambda _: self._trim())

    @property
    def nbytes(self) -> int:
        """Of all that is kept."""
        return sum(nbytes for _, nbytes in self._kept.values())

    def get(self, key: Hashable) -> Any:
        """What is kept under the key, or None."""
        return self._kept.get(key, (None, 0))[0]

    def pop(self, key: Hashable) -> Any:
        """The same, for a caller that will count its memory."""
        with self._lock.current:
            return self._kept.pop(key, (None, 0))[0]

    def put(self, key: Hashable, value: object, nbytes: int) -> None:
        """Keeps it, if there is room."""
        with self._lock.current:
            self._kept.pop(key, None)
            self._kept[key] = value, nbytes
        self._trim()

    def _trim(self) -> None:
        if not self._kept:
            return
        with self._lock.current:
            room = (self._memory.most - max(self._memory.taken, self._left_free)) // self._processes
            while len(self._kept) > _MOST or self.nbytes > max(room, 0):
                del self._kept[next(iter(self._kept))]

    def clear(self) -> None:
        """Drops them all."""
        with self._lock.current:
            self._kept.clear()
