"""Ends calls that wait on their caller: after --stall-timeout, or sooner if another call needs their place."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable

from tensorgen.values.errors import TensorgenError, Unavailable
from tensorgen_server.engine.admission import RETRY_AFTER, Limits, Reservation, exceeded
from tensorgen_server.service.calls import Call
from tensorgen_server.settings import Settings

WINDOW_BYTES = 2**16
"""A message up to this size leaves at once, whether or not it is read."""


def _running_task() -> asyncio.Task[object]:
    task = asyncio.current_task()
    assert task is not None
    return task


class Stalls:
    """The calls that are waiting for their caller to send a request or to read a message."""

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self._timeout, self._give_way_after = settings.stall_timeout, settings.give_way_after
        self._limits, self._memory = limits, limits.memory
        self.loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self.waiting: dict[Watch, float] = {}
        """Since when each has waited, the longest first."""
        self._has_timer = False  # one for all, since a timer of its own costs a small call a twentieth
        limits.streams.make_room = functools.partial(self._make_room, lambda watch: watch.reservation.has_slot)
        limits.memory.make_room = functools.partial(self._make_room, self._holds_memory)

    def watch(self, call: Call) -> Watch:
        """The call's, which is made when first needed. A `with` block must follow, to give back its reservation."""
        if call.watch is None:
            call.watch = Watch(self, call, Reservation(self._limits))
        return call.watch

    def add(self, watch: Watch) -> None:
        """Counts the call as waiting from now."""
        self.waiting[watch] = self.loop.time()
        if self._timeout and not self._has_timer:
            self._set_timer()

    def _set_timer(self) -> None:
        self._has_timer = bool(self.waiting)
        if self._has_timer:
            left = min(self.waiting.values()) + self._timeout - self.loop.time()
            self.loop.call_later(left if left > 0 else RETRY_AFTER, self._end_overdue)

    def _end_overdue(self) -> None:
        overdue = self.loop.time() - self._timeout
        for watch in [watch for watch, since in self.waiting.items() if since <= overdue]:
            problem = "the reader left a message unread" if watch.unread else "the request did not arrive"
            watch.end(exceeded("stall_timeout", self._timeout, problem))
        self._set_timer()

    def _holds_memory(self, watch: Watch) -> bool:
        return watch.reservation.memory + watch.reservation.shared > self._unread_memory(watch.unread)

    def _make_room(self, would_help: Callable[[Watch], bool]) -> bool:
        if threading.get_ident() != self._thread or not self._give_way_after:
            return False
        for watch, since in self.waiting.items():
            if self.loop.time() - since < self._give_way_after:
                break
            if would_help(watch):
                problem = f"the call gave way to another, after waiting on its caller for {self._give_way_after:g} s"
                if watch.end(Unavailable(f"{problem} (--give-way-after): resume it at the offset reached")):
                    return True
        return False

    def _unread_memory(self, nbytes: int) -> int:
        """gRPC keeps the message and a copy."""
        return min(2 * nbytes, self._memory.most) if nbytes > WINDOW_BYTES else 0

    def let_go(self, nbytes: int) -> bool:
        """Counts a unary answer that is to outlive the running call, which has no slot, if there is room for it."""
        return nbytes <= WINDOW_BYTES or self.leave_unread(nbytes, _running_task(), 0)

    def leave_unread(self, nbytes: int, task: asyncio.Task[object], replaced: int) -> bool:
        """Counts a message that outlives its call's reservation of `replaced` bytes, if there is room for it.

        A server cannot take a message back: gRPC holds it until the caller reads it or goes away.
        """
        memory = self._unread_memory(nbytes)
        if memory:
            if self._memory.taken - replaced + memory > self._memory.most:
                return False
            self._memory.adjust(memory)
            task.add_done_callback(lambda _: self._memory.adjust(-memory))
        return True


class Watch:
    """One call's waits, inside a `with` block that ends by calling `release`."""

    unread = 0
    """The size of the message that is on its way."""
    _error: TensorgenError | None = None
    _has_waited = False
    _task: asyncio.Task[object]  # known from the start of the block, before which nothing is sent

    def __init__(self, stalls: Stalls, call: Call, reservation: Reservation) -> None:
        self._stalls, self._call, self.reservation = stalls, call, reservation
        self.release: Callable[[], None] = reservation.close

    def begin_wait(self, unread: int = 0) -> None:
        """From now the call waits on its caller."""
        self.unread, self._has_waited = unread, True
        self._stalls.add(self)

    def end_wait(self) -> None:
        """The caller has done its part. Raises the error that ended the call, if that came first."""
        if self._has_waited:
            self._forget_wait()
            if self._error is not None:
                raise self._error from None

    def _forget_wait(self) -> None:
        self._stalls.waiting.pop(self, None)
        self.unread = 0

    def end(self, error: TensorgenError) -> bool:
        """Ends the call with this error, unless there is no room for the message that it would leave behind."""
        if self.unread and not self._stalls.leave_unread(self.unread, self._task, self.reservation.freed_by_ending):
            return False
        self._error = error
        if not self.unread:
            self._call.fail(error)
        elif self._call.sent:  # grpcio can send no status after a first write is cancelled, so that one runs its course
            self._task.cancel()
        self._forget_wait()
        self.release()
        return True

    def __enter__(self) -> Watch:
        self._task = _running_task()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._call.watch = None
        if not (self._has_waited or self.unread):
            self.release()
            return
        unread = self.unread if kind is None else 0  # of a unary answer, which is sent after the handler has returned
        self.end_wait()
        if not unread:
            self.release()
        elif self._stalls.leave_unread(unread, self._task, self.reservation.memory):
            self._stalls.loop.call_soon(self.release)  # once the answer is on its way
        else:
            self._task.add_done_callback(lambda _: self.release())
