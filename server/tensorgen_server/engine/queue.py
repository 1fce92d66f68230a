"""The queue of calls that wait for a slot."""

from __future__ import annotations

import asyncio
import collections
import contextlib

from tensorgen.values.errors import ResourceExhausted
from tensorgen_server.engine.limits import SLOT_REQUEST_BYTES, Limits, Reservation


class SlotQueue:
    """Gives each free slot to the caller that holds the fewest. Only the event loop's thread may use it.

    Callers that hold equally many are served round-robin, and each caller's calls are served in order.

    The transport buffers the request of a waiting call, so each reserves 1 MiB. Together they may take half of
    --max-memory, which leaves the running calls room to finish.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._max_length = min(limits.settings.max_queue, limits.memory.limit // 2 // SLOT_REQUEST_BYTES)
        self._lines: dict[int, collections.OrderedDict[Reservation, asyncio.Future[None]]] = {}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    async def take_slot(self, reservation: Reservation, max_wait: float | None) -> None:
        """Gives the reservation a slot, waiting up to `max_wait` seconds for one. None waits without limit.

        Raises:
            ResourceExhausted: No slot became free in time, or the queue is full.
        """
        self.advance()
        try:
            reservation.take_slot()
            return
        except ResourceExhausted:
            if max_wait == 0 or not self._reserve_entry(reservation.caller):
                raise
        woken = asyncio.get_running_loop().create_future()
        self._lines.setdefault(reservation.caller, collections.OrderedDict())[reservation] = woken
        self._length += 1
        try:
            await asyncio.wait([woken], timeout=max_wait)
        finally:
            if not woken.done():
                self._wake(reservation)
        if not reservation.has_slot:
            reservation.take_slot()

    def _reserve_entry(self, caller: int) -> bool:
        """Reserves the memory of a waiting call, and returns whether the call may wait.

        If the queue is full, the call displaces the newest call of the caller with the longest line, unless its own
        line would then be the longer one.
        """
        if self._length >= self._max_length:
            longest = max(self._lines.values(), key=len, default=None)
            if longest is None or len(longest) <= len(self._lines.get(caller, ())) + 1:
                return False
            self._wake(next(reversed(longest)))
        with contextlib.suppress(ResourceExhausted):
            self._limits.memory.take(SLOT_REQUEST_BYTES)
            return True
        return False

    def _wake(self, reservation: Reservation) -> None:
        """Removes a call from the queue and wakes it. If it got a slot, its caller is served last next time."""
        line = self._lines[reservation.caller]
        line.pop(reservation).set_result(None)
        self._length -= 1
        self._limits.memory.adjust(-SLOT_REQUEST_BYTES)
        if reservation.has_slot or not line:
            del self._lines[reservation.caller]
        if line:
            self._lines[reservation.caller] = line

    def advance(self) -> None:
        """Gives out the slots that are free."""
        while self._lines:
            reservation = next(iter(self._lines[min(self._lines, key=self._limits.shares.held)]))
            try:
                reservation.take_slot()
            except ResourceExhausted:
                return
            self._wake(reservation)
