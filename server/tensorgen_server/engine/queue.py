"""The queue of calls that wait for a slot."""

from __future__ import annotations

import asyncio
import collections
import contextlib

from tensorgen.values.errors import ResourceExhausted
from tensorgen_server.engine.limits import SLOT_REQUEST_BYTES, Limits, Reservation


class SlotQueue:
    """Hands out slots in the order of arrival. Only the event loop's thread may use it.

    The transport buffers the request of a waiting call, so each reserves 1 MiB. Together they may take half of
    --max-memory, which leaves the running calls room to finish.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._max_length = min(limits.settings.max_queue, limits.memory.limit // 2 // SLOT_REQUEST_BYTES)
        self._waiting: collections.OrderedDict[Reservation, asyncio.Future[None]] = collections.OrderedDict()

    def __len__(self) -> int:
        return len(self._waiting)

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
            if max_wait == 0 or not self._reserve_place():
                raise
        admitted = self._waiting[reservation] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([admitted], timeout=max_wait)
        finally:
            self._waiting.pop(reservation, None)
            self._limits.memory.adjust(-SLOT_REQUEST_BYTES)
        if not reservation.has_slot:
            reservation.take_slot()

    def _reserve_place(self) -> bool:
        if len(self._waiting) < self._max_length:
            with contextlib.suppress(ResourceExhausted):
                self._limits.memory.take(SLOT_REQUEST_BYTES)
                return True
        return False

    def advance(self) -> None:
        """Gives the free slots to the calls that have waited longest."""
        while self._waiting:
            reservation = next(iter(self._waiting))
            try:
                reservation.take_slot()
            except ResourceExhausted:
                return
            self._waiting.pop(reservation).set_result(None)
