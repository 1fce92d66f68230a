"""The cache of large tables and shuffles, which lives in memory that no call has reserved."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from tensorgen.values.locks import Lock
from tensorgen.values.recipes import Recipe
from tensorgen.values.steps import Steps
from tensorgen_server.engine.limits import Limits
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import LARGE_TABLE_BYTES, constants_of, plan_key

_MAX_ENTRIES = 4


class SharedCache:
    """An LRU cache whose size follows the memory budget. It shrinks whenever a call reserves memory."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lock = Lock()
        self._entries: dict[Hashable, tuple[Any, int]] = {}  # the most recently used last
        limits.memory.on_take = self._trim

    @property
    def nbytes(self) -> int:
        """The size of all entries."""
        return sum(nbytes for _, nbytes in self._entries.values())

    def constants(self, recipe: Recipe, state: bytes | None) -> Steps[Constants]:
        """Returns a native recipe's constants. A sampler sends the same weights with each block, so tables are kept."""
        outcome = constants_of(recipe, state)
        if isinstance(outcome, Constants):
            return outcome
        key = plan_key(recipe, state)
        constants: Constants = self._entries.get(key, (None, 0))[0] or (yield from outcome)
        if constants.table_bytes > LARGE_TABLE_BYTES:
            self.put(key, constants, constants.table_bytes)
        return constants

    def pop(self, key: Hashable) -> Any:
        """Removes and returns an entry, or returns None. The caller then reserves its memory."""
        with self._lock.current:
            return self._entries.pop(key, (None, 0))[0]

    def put(self, key: Hashable, value: object, nbytes: int) -> None:
        """Keeps a value, if there is room."""
        with self._lock.current:
            self._entries.pop(key, None)
            self._entries[key] = value, nbytes
        self._trim()

    def _trim(self) -> None:
        memory = self._limits.memory
        with self._lock.current:
            room = max(memory.limit - memory.taken, 0) // self._limits.processes
            while len(self._entries) > _MAX_ENTRIES or self.nbytes > room:
                del self._entries[next(iter(self._entries))]

    def clear(self) -> None:
        """Drops all entries."""
        with self._lock.current:
            self._entries.clear()
