"""Holds back the end of a call until its bytes have arrived, if its connection may be closing.

After a GOAWAY, gRPC shuts a socket as soon as the last call's status is with the kernel. Whatever the caller sends
next, such as a window update, is answered with a reset, and all that was still queued is lost. gRPC does not say which
connections have had a GOAWAY, so here it is those that are old enough, and in a drain all. Linux alone.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time

from tensorgen_server.service import sockets
from tensorgen_server.service.calls import Call, Calls, is_sdk

_LOOKS_PER_AGE, _LEAST_PERIOD = 30, 0.01
_JITTER = 0.1
"""By which gRPC varies each connection's age."""

_FIRST_PAUSE, _PAUSE_GROWTH = 0.001, 1.05
_READING_SHARE, _MOST_READING_SECONDS = 0.05, 0.25


class Lingering:
    """The connections to one port that may be closing."""

    _thread: threading.Thread | None = None

    def __init__(self, calls: Calls) -> None:
        self._calls, self._port = calls, 0
        self._open: dict[sockets.Peer, int] = {}
        self._closing: dict[sockets.Peer, int] = {}
        self._slow: set[sockets.Peer] = set()
        """The connections on which a stock client's Fetch has left bytes queued."""
        self._largest_noted: dict[str, int] = {}
        self._is_slow_one_closing = False
        self._stopped = threading.Event()
        self._waiting: dict[sockets.Peer, Call] = {}

    def start(self, port: int, age: float) -> None:
        """Follows the connections' ages, from a thread: each system call may have to wait for the GIL."""
        self._port = port
        if age:
            self._thread = threading.Thread(target=self._follow, args=(age,), name="tensorgen-ages", daemon=True)
            self._thread.start()

    def close(self) -> None:
        """Ends the thread."""
        self._stopped.set()
        if self._thread is not None:
            self._thread.join()

    def _follow(self, age: float) -> None:
        period = min(max(age / _LOOKS_PER_AGE, _LEAST_PERIOD), threading.TIMEOUT_MAX)
        made_after: dict[sockets.Peer, float] = {}
        looked = time.monotonic()
        while not self._stopped.wait(period):
            now, self._largest_noted = time.monotonic(), {}
            try:
                self._open = found = sockets.connections(self._port)
            except OSError:  # the process has no descriptor to spare
                continue
            before, looked = looked, now
            made_after = {peer: made_after.get(peer, before) for peer in found}
            next_look = time.monotonic() + looked - before
            latest = next_look - age * (1 - _JITTER)
            self._closing = {peer: found[peer] for peer in found if made_after[peer] <= latest}
            self._slow.intersection_update(found)
            earliest = now - 2 * age  # an older one gets no new calls: a long stream keeps it open
            self._is_slow_one_closing = any(made_after[peer] > earliest for peer in self._slow & self._closing.keys())

    def note_fetch(self, call: Call) -> None:
        """Learns whether a stock client's link is slower than its answers, from the largest between two looks."""
        if self._open and call.sent > self._largest_noted.get(name := call.context.peer(), 0):
            self._largest_noted[name] = call.sent
            call.context.add_done_callback(lambda _: self._probe(sockets.peer_of(name)))

    def _probe(self, peer: sockets.Peer) -> None:
        if (descriptor := self._open.get(peer)) is not None and sockets.progress(descriptor).unsent:
            self._slow.add(peer)

    @property
    def holds_fetches(self) -> bool:
        """Whether a stock client's Fetch may be on a slow link that is closing. A drain takes that for granted."""
        return self._is_slow_one_closing or self._calls.is_draining

    @property
    def is_needed(self) -> bool:
        """Whether any connection may be closing."""
        return self._calls.is_draining or bool(self._closing)

    async def wait(self, call: Call) -> None:
        """Until the call's bytes have arrived, or a later call keeps its connection open in its stead.

        So a connection has one such call, which needs no slot. The SDK's waits only until they have left: it is rare to
        lose them after that, and it resumes.
        """
        peer = sockets.peer_of(call.context.peer())
        if (is_draining := self._calls.is_draining) and peer not in self._open:
            with contextlib.suppress(OSError):
                self._open = sockets.connections(self._port)
        if (descriptor := (self._open if is_draining else self._closing).get(peer)) is None:
            return
        self._waiting[peer], resumes = call, is_sdk(call.metadata)
        try:
            progress = sockets.progress(descriptor)
            end, pause = progress.end, _FIRST_PAUSE
            while progress.unsent if resumes else not progress.is_safe:
                if progress.arrived >= end or self._waiting.get(peer) is not call:
                    break
                await asyncio.sleep(pause)
                progress, pause = sockets.progress(descriptor), pause * _PAUSE_GROWTH
            if not resumes and (rest := _reading_time(call)) >= _FIRST_PAUSE:
                await asyncio.sleep(rest)
        finally:
            if self._waiting.get(peer) is call:
                del self._waiting[peer]


def _reading_time(call: Call) -> float:
    """A guess at how long the caller needs to take what its kernel has, which a reset can also cost it."""
    rest = min((time.perf_counter() - call.started) * _READING_SHARE, _MOST_READING_SECONDS)
    remaining = call.context.time_remaining()
    return rest if remaining is None or remaining > 2 * rest else 0
