"""Remembers results within a number of bytes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

_V = TypeVar("_V")

_MOST_OFFERED = 4096


class BoundedCache(Generic[_V]):
    """When it is full it starts afresh. That needs no lock, and no bookkeeping for a hit."""

    def __init__(self, most_bytes: int) -> None:
        self._values: dict[Hashable, _V] = {}
        self._most, self._bytes = most_bytes, 0
        self._offered: set[int] = set()
        self.get = self._values.get

    def put(self, key: Hashable, value: _V, nbytes: int) -> _V:
        """Stores a value that, with its key, takes about `nbytes`; and returns it."""
        if self._bytes + nbytes > self._most:
            self._values.clear()
            self._bytes = 0
        self._values[key] = value
        self._bytes += nbytes
        return value

    def offer(self, key: Hashable, value: _V, nbytes: int) -> None:
        """As `put` until the cache is half full, and then only at a key's second offer.

        What comes only once would otherwise go on slowing its calls, and pushing others out.
        """
        if 2 * (self._bytes + nbytes) <= self._most or (mark := hash(key)) in self._offered:
            self.put(key, value, nbytes)
        elif len(self._offered) < _MOST_OFFERED:
            self._offered.add(mark)
        else:
            self._offered.clear()
