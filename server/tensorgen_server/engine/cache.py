"""Caches large tables and the frameworks' shuffles, in the memory that no call has reserved."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from tensorgen.values.locks import Lock
from tensorgen.values.recipes import Recipe
from tensorgen.values.steps import Steps
from tensorgen_server.engine.limits import Limits
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import LARGE_TABLE_BYTES, constants_of, plan_key

_MAX_ENTRIES = 4

_FULL_ENTRY_BYTES = 16 * 2**20
"""A smaller table counts as a fraction of an entry. A mixture sampler uses one table for each sharded dataset."""


class _Entry(NamedTuple):
    value: Any
    nbytes: int
    fraction: float
    """How much the entry counts towards `_MAX_ENTRIES`."""


_MISSING = _Entry(None, 0, 0)


class SharedCache:
    """Keeps the most recently used entries, and evicts them when a call reserves the memory that they occupy."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = Lock()
        self._entries: dict[Hashable, _Entry] = {}  # The most recently used entry is the last.
        limits.memory.on_take = self._trim

    @property
    def nbytes(self) -> int:
        """The total size of the entries."""
        return sum(entry.nbytes for entry in self._entries.values())

    def constants(self, recipe: Recipe, state: bytes | None) -> Steps[Constants]:
        """Returns a native recipe's constants. Large tables are cached, because a sampler repeats its recipe."""
        outcome = constants_of(recipe, state)
        if isinstance(outcome, Constants):
            return outcome
        key = plan_key(recipe, state)
        constants: Constants = self._entries.get(key, _MISSING).value or (yield from outcome)
        if constants.table_bytes > LARGE_TABLE_BYTES:
            self.put(key, constants, constants.table_bytes, min(constants.table_bytes / _FULL_ENTRY_BYTES, 1))
        return constants

    def pop(self, key: Hashable) -> Any:
        """Removes an entry and returns its value, or None. The caller must then reserve the value's memory."""
        with self._lock.current:
            return self._entries.pop(key, _MISSING).value

    def put(self, key: Hashable, value: object, nbytes: int, fraction: float = 1) -> None:
        """Adds an entry, and evicts the least recently used ones if the cache is then too large."""
        with self._lock.current:
            self._entries.pop(key, None)
            self._entries[key] = _Entry(value, nbytes, fraction)
        self._trim()

    def _trim(self) -> None:
        memory = self._limits.memory
        with self._lock.current:
            room = max(memory.limit - memory.taken, 0) // self._limits.processes
            nbytes = self.nbytes
            count = sum(entry.fraction for entry in self._entries.values())
            while count > _MAX_ENTRIES or nbytes > room:
                oldest = self._entries.pop(next(iter(self._entries)))
                nbytes -= oldest.nbytes
                count -= oldest.fraction

    def clear(self) -> None:
        """Removes all entries."""
        with self._lock.current:
            self._entries.clear()
