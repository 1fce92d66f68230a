"""Remembers results within a number of bytes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

_V = TypeVar("_V")


class BoundedCache(Generic[_V]):
    """When it is full it starts afresh. That needs no lock, and no bookkeeping for a hit."""

    def __init__(self, most_bytes: int) -> None:
        self._values: dict[Hashable, _V] = {}
        self._most, self._bytes = most_bytes, 0
        self.get = self._values.get

    def put(self, key: Hashable, value: _V, nbytes: int) -> _V:
        """Stores a value that, with its key, takes about `nbytes`; and returns it."""
        if self._bytes + nbytes > self._most:
            self._values.clear()
            self._bytes = 0
        self._values[key] = value
        self._bytes += nbytes
        return value
