"""The queue of calls that wait for a slot."""

from __future__ import annotations

import asyncio
import collections
import contextlib

from tensorgen.values.errors import ResourceExhausted
from tensorgen_server.engine.limits import SLOT_REQUEST_BYTES, Limits, Reservation


class SlotQueue:
    """Hands each free slot to the caller that holds the fewest. Only the event loop's thread may use it.

    Callers with equally many take turns, and one caller's calls keep their order.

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
            if max_wait == 0 or not self._reserve_place(reservation.caller):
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

    def _reserve_place(self, caller: int) -> bool:
        """In a full queue, a call takes the place of the last one in the longest line, if its own is shorter."""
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
        """Takes a call out of the queue, with or without a slot. With one, its caller's turn is over."""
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
