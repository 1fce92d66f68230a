"""Evicts calls that wait on their client: after --stall-timeout, or sooner if another call needs what they hold."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from tensorgen.values.errors import TensorgenError, Unavailable
from tensorgen_server.engine.limits import Limits, Reservation, exceeded

SMALL_MESSAGE_BYTES = 2**16
"""A message of up to this size fits HTTP/2's default window, so it is sent even if the client does not read."""

_COPIES = 3  # the message, the transport's copy, and the buffer of the next one


class _Wait(NamedTuple):
    since: float
    unread_memory: int
    """What stays allocated after an eviction, since a transport cannot take back a message that it is sending."""
    problem: str
    evict: Callable[[TensorgenError], None]


class Stalls:
    """The calls that are waiting for their client to send a request or to read a message."""

    def __init__(self, limits: Limits) -> None:
        self._settings = limits.settings
        self._memory = limits.memory
        self._thread = threading.get_ident()
        self._waits: dict[Reservation, _Wait] = {}  # the oldest first
        self._unread: dict[Reservation, int] = {}  # the memory that evicted calls still hold
        limits.streams.evict = functools.partial(self._make_room, for_memory=False)
        limits.memory.evict = functools.partial(self._make_room, for_memory=True)

    def begin(self, reservation: Reservation, unread: int | None, evict: Callable[[TensorgenError], None]) -> None:
        """Counts a call as waiting from now.

        Args:
            reservation: What the call holds.
            unread: The size of the message that the client has to read, or None if it has to send its request.
            evict: Ends the call with an error, and releases the reservation.
        """
        memory = min(_COPIES * unread, self._memory.limit) if unread and unread > SMALL_MESSAGE_BYTES else 0
        problem = "the request did not arrive" if unread is None else "the reader left a message unread"
        self._waits[reservation] = _Wait(time.monotonic(), memory, problem, evict)

    def end(self, reservation: Reservation) -> None:
        """Stops counting a call as waiting, because its client has read, sent or disconnected."""
        self._waits.pop(reservation, None)
        if memory := self._unread.pop(reservation, 0):
            self._memory.adjust(-memory)

    def evict_overdue(self) -> None:
        """Evicts the calls that have waited for --stall-timeout."""
        timeout = self._settings.stall_timeout
        for reservation, wait in self._older_than(timeout):
            self._evict(reservation, exceeded("stall_timeout", timeout, wait.problem))

    def _make_room(self, for_memory: bool) -> bool:
        if threading.get_ident() != self._thread:
            return False
        seconds = self._settings.give_way_after
        for reservation, wait in self._older_than(seconds):
            if for_memory and reservation.memory + reservation.shared <= wait.unread_memory:
                continue
            problem = f"the call was evicted for another, after waiting on its client for {seconds:g} s"
            if self._evict(reservation, Unavailable(f"{problem} (--give-way-after): resume it at the offset reached")):
                return True
        return False

    def _older_than(self, seconds: float) -> list[tuple[Reservation, _Wait]]:
        """Returns the calls that have waited this long. 0 means never."""
        latest = time.monotonic() - seconds
        return [pair for pair in self._waits.items() if pair[1].since <= latest] if seconds else []

    def _evict(self, reservation: Reservation, error: TensorgenError) -> bool:
        """Ends a call, unless its unread message would exceed --max-memory."""
        wait = self._waits[reservation]
        memory = self._memory
        if wait.unread_memory and memory.taken - reservation.freed_by_ending + wait.unread_memory > memory.limit:
            return False
        del self._waits[reservation]
        self._unread[reservation] = wait.unread_memory
        memory.adjust(wait.unread_memory)
        wait.evict(error)
        return True
