"""Receives a request, whose size gRPC tells only once it holds all of it.

So each method is registered as if its request were a stream, which looks the same on the wire: gRPC then holds no more
than a 64 KiB window until we read. A request that fits the window is whole at once. One that is still arriving after
some milliseconds is late: it may be the largest there is, and must be admitted as that or be refused.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from tensorgen.values.errors import InvalidArgument, TensorgenError, Unavailable
from tensorgen_server.cache import BoundedCache
from tensorgen_server.service import heap
from tensorgen_server.service.calls import Call
from tensorgen_server.service.compression import tiny_request

_PATIENCE = 0.008
"""Seconds from the start of a call, which may have been spent waiting for a place."""

_ROUNDS, _ROUND_SECONDS = 4, 0.001
"""Rounds of the event loop that follow, so that a busy loop does not take a small request for a late one."""

_PEER_BYTES = 256


class Receiver:
    """Lets only so many requests arrive at once that have not been admitted. The others wait, unread.

    While a late one would be refused they arrive one by one, since gRPC's threads go on receiving whenever the loop is
    held up. Connections whose last request was prompt need not join that queue.
    """

    def __init__(self, most: int, is_short: Callable[[], bool] = lambda: False) -> None:
        self._places, self._one_place, self._is_short = asyncio.Semaphore(most), asyncio.Semaphore(1), is_short
        self._was_prompt: BoundedCache[bool] = BoundedCache(4096 * _PEER_BYTES)
        self.waiting = 0

    async def receive(self, call: Call, admit: Callable[[], bool]) -> bytes:
        """The call's request. While it is late, `admit` is asked until it says yes, or refuses it by raising."""
        peer, places = call.context.peer(), self._places
        self.waiting += 1
        try:
            await places.acquire()
            if self._is_short() and not self._was_prompt.get(peer):
                places.release()
                places = self._one_place
                await places.acquire()
        finally:
            self.waiting -= 1

        def admit_late() -> bool:
            self._was_prompt.put(peer, False, _PEER_BYTES)
            return admit()

        arrival = _Arrival(call, admit_late, places)
        try:
            raw = await call.context.read()
        finally:
            arrival.end()
        if not isinstance(raw, bytes):
            raise call.failure or InvalidArgument.about("request", None, "one message")
        if len(raw) > heap.LARGE_BYTES:
            heap.trim()
        elif not arrival.is_late and not self._was_prompt.get(peer):
            self._was_prompt.put(peer, True, _PEER_BYTES)
        if call.failure is not None:
            raise call.failure
        return raw


class _Arrival:
    is_late = False

    def __init__(self, call: Call, admit: Callable[[], bool], places: asyncio.Semaphore) -> None:
        self._call, self._admit, self._places = call, admit, places
        self._loop = asyncio.get_running_loop()
        delay = max(call.started + _PATIENCE - time.perf_counter(), _ROUND_SECONDS)
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(delay, self._check, 1)

    def _check(self, rounds: int) -> None:
        self.is_late = rounds >= _ROUNDS
        try:
            if self.is_late and self._admit():
                self.end()
            else:
                self._timer = self._loop.call_later(_ROUND_SECONDS, self._check, rounds + 1)
        except TensorgenError as error:
            self._call.fail(error)

    def end(self) -> None:
        """Gives up the place."""
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
            self._places.release()


class TinyRequests:
    """Receives for methods that count against no limit, and whose requests are a few bytes."""

    def __init__(self) -> None:
        self._receiver = Receiver(1)

    async def receive(self, call: Call) -> bytes:
        """The call's request. A late one may take its time, until another is waiting."""
        return tiny_request(await self._receiver.receive(call, self._check_alone))

    def _check_alone(self) -> bool:
        if self._receiver.waiting:
            raise Unavailable("the request was slow to arrive, and others were waiting")
        return False
