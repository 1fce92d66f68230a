"""Keeps the last few large tables between calls, in memory that no call is using."""

from __future__ import annotations

from collections.abc import Hashable

from tensorgen.values.locks import Lock
from tensorgen.values.recipes import Recipe
from tensorgen.values.steps import Steps
from tensorgen_server.engine.admission import Limits
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import LARGE_TABLE_BYTES, constants_of, plan_key

_MOST = 4


class Tables:
    """A sampler asks for block after block with the same weights, and so has their table made once."""

    def __init__(self, limits: Limits) -> None:
        self._memory, self._processes, self._lock = limits.memory, limits.processes, Lock()
        self._kept: dict[Hashable, Constants] = {}  # the most recently used last
        limits.after_taking_memory.append(self._trim)

    def constants_of(self, recipe: Recipe) -> Steps[Constants]:
        """A native recipe's constants, from here, from the cache of plans, or made anew."""
        key = plan_key(recipe)
        outcome = self._kept.get(key) or constants_of(recipe)
        constants = outcome if isinstance(outcome, Constants) else (yield from outcome)
        if constants.table_bytes > LARGE_TABLE_BYTES:
            with self._lock:
                self._kept.pop(key, None)
                self._kept[key] = constants
            self._trim()
        return constants

    def _trim(self) -> None:
        with self._lock:
            room = (self._memory.most - self._memory.taken) // self._processes
            while len(self._kept) > _MOST or sum(each.table_bytes for each in self._kept.values()) > max(room, 0):
                del self._kept[next(iter(self._kept))]

    def clear(self) -> None:
        """Drops them all."""
        with self._lock:
            self._kept.clear()
