"""Shares one framework shuffle among the calls that read parts of it, and caches it for later calls."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from tensorgen.values.locks import Lock
from tensorgen_server.cursors.held import HeldCursor, Holding
from tensorgen_server.engine.cache import SharedCache
from tensorgen_server.engine.limits import Limits, Reservation


@dataclass
class _Shared:
    holding: Holding
    reservation: Reservation
    calls: set[Reservation] = field(default_factory=set)


class Shuffles:
    """Reserves a shuffle's memory once for all the calls that use it, and caches the shuffle when the last one ends.

    A `LocalClient` cannot tell when its program needs memory. It caches only one shuffle, and only if a call selected
    a part of it.
    """

    def __init__(self, limits: Limits, cache: SharedCache, is_embedded: bool) -> None:
        self._limits = limits
        self._cache = cache
        self._is_embedded = is_embedded
        self._last_kept: Hashable = None
        self._lock = Lock(threading.RLock)  # reserving memory can evict another call, which calls `_leave`
        self._in_use: dict[Hashable, _Shared] = {}

    def join(self, cursor: HeldCursor, reservation: Reservation) -> Callable[[], None]:
        """Attaches the cursor to the shared shuffle, and returns the function that detaches it."""
        with self._lock.current:
            shared = self._in_use.get(cursor.key) or self._admit(cursor, reservation.memory)
            self._in_use[cursor.key] = shared
            shared.calls.add(reservation)
        cursor.holding = shared.holding
        cursor.memory = 0
        reservation.shared = shared.reservation.memory
        reservation.sharers = shared.calls
        return functools.partial(self._leave, cursor.key, reservation, cursor.is_part or not self._is_embedded)

    def _admit(self, cursor: HeldCursor, own: int) -> _Shared:
        shared = _Shared(self._cache.pop(cursor.key) or cursor.holding, Reservation(self._limits))
        self._drop_last()
        memory = shared.holding.built[0].nbytes if shared.holding.built else cursor.memory
        self._limits.memory.check(memory, own)
        shared.reservation.hold_cursor(memory)
        return shared

    def _drop_last(self) -> None:
        if self._is_embedded:
            self._cache.pop(self._last_kept)

    def _leave(self, key: Hashable, reservation: Reservation, is_worth_keeping: bool) -> None:
        reservation.shared = 0
        with self._lock.current:
            shared = self._in_use[key]
            shared.calls.remove(reservation)
            if not shared.calls:
                del self._in_use[key]
                shared.reservation.close()
                if is_worth_keeping and (built := shared.holding.built):
                    self._drop_last()
                    self._last_kept = key
                    self._cache.put(key, shared.holding, built[0].nbytes)
