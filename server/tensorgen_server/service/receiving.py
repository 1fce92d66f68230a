"""Receives a request, whose size gRPC tells only once it holds all of it.

So each method is registered as if its request were a stream, which looks the same on the wire: gRPC then holds no more
than a 64 KiB window until we read. A request that fits the window is whole at once. One that is still arriving after a
few rounds of the event loop may be the largest there is, and must be admitted as that or be refused.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from tensorgen.values.errors import InvalidArgument, TensorgenError, Unavailable

_ROUNDS, _ROUND_SECONDS = 5, 0.002
"""Counted in rounds, so that a busy loop does not take a small request for a late one."""


class Receiver:
    """Lets only so many requests arrive at once that have not been admitted. The others wait, unread."""

    def __init__(self, most: int) -> None:
        self._places = asyncio.Semaphore(most)
        self.waiting = 0

    async def receive(self, context: Any, admit: Callable[[], bool]) -> bytes:
        """The call's request. While it is late, `admit` is asked until it says yes, or refuses it by raising."""
        self.waiting += 1
        try:
            await self._places.acquire()
        finally:
            self.waiting -= 1
        arrival = _Arrival(admit, self._places)
        try:
            raw = await context.read()
        except asyncio.CancelledError:
            if arrival.refusal is None:
                raise
            raise arrival.refusal from None
        finally:
            arrival.end()
        if not isinstance(raw, bytes):
            raise InvalidArgument.about("request", None, "one message")
        return raw


class _Arrival:
    refusal: TensorgenError | None = None

    def __init__(self, admit: Callable[[], bool], places: asyncio.Semaphore) -> None:
        self._admit, self._places = admit, places
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(_ROUND_SECONDS, self._check, 1)

    def _check(self, rounds: int) -> None:
        try:
            if rounds >= _ROUNDS and self._admit():
                self.end()
            else:
                self._timer = self._loop.call_later(_ROUND_SECONDS, self._check, rounds + 1)
        except TensorgenError as error:
            assert self._task is not None
            self.refusal = error.with_traceback(None)
            self._task.cancel()

    def end(self) -> None:
        """Gives up the place."""
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
            self._places.release()


class TinyRequests:
    """Receives for methods that count against no limit, and whose requests are a few bytes."""

    _MOST_BYTES = 4096

    def __init__(self) -> None:
        self._receiver = Receiver(1)

    async def receive(self, context: Any) -> bytes:
        """The call's request. A late one may take its time, until another is waiting."""
        raw = await self._receiver.receive(context, self._check_alone)
        if len(raw) > self._MOST_BYTES:
            raise InvalidArgument.about("request", f"{len(raw):,} bytes", f"at most {self._MOST_BYTES:,}")
        return raw

    def _check_alone(self) -> bool:
        if self._receiver.waiting:
            raise Unavailable("the request was slow to arrive, and others were waiting")
        return False
