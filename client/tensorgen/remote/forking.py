"""Using gRPC in a process that was forked from one that had used it.

gRPC survives a fork only with its fork support on, and only with no call open: otherwise the child hangs. So just
before a fork all blocking channels are closed. Their calls resume afterwards, as after any broken stream. A call
that has had to start again from nothing makes the next fork wait for it.

When its last channel closes, gRPC shuts itself down on a thread of its own, and a fork meanwhile can deadlock either
side. So a process that has connected keeps one idle channel, which never dials.
"""

from __future__ import annotations

import importlib
import os
import threading
import time
import weakref
from typing import Any, Protocol

import grpc

from tensorgen.values.errors import Unavailable

_PATIENCE = 0.5

inherited: list[Any] = []
"""Channels of the parent process. They are kept for ever, since closing one could touch the parent's connection."""


def _has_fork_support() -> bool:
    """Only a private name of grpcio tells what the variable was when grpc was imported."""
    try:
        return bool(importlib.import_module("grpc._cython.cygrpc").is_fork_support_enabled())
    except (ImportError, AttributeError):
        return os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower() in ("1", "true", "yes", "t", "y")


class Connection(Protocol):
    """What has a blocking channel."""

    channel: Any
    is_closed: bool


class _ForkGate:
    """Threads hold this, in a `with` block, while they are inside gRPC."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._inside: set[int] = set()
        self._wanted_until: dict[int, float] = {}  # by thread
        self._open: dict[grpc.Channel, weakref.ref[Connection]] = {}
        self._idle_channels: dict[int, grpc.Channel] = {}  # by process
        self._is_doomed = False

    def __enter__(self) -> None:
        with self._lock:
            self._inside.add(threading.get_ident())

    def __exit__(self, *exc_info: object) -> None:
        self._inside.discard(threading.get_ident())

    def add(self, connection: Connection) -> None:
        """Has the connection's channel closed before a fork, or as soon as nothing refers to the connection."""
        with self._lock:
            self._open[connection.channel] = weakref.ref(connection)
        weakref.finalize(connection, self.close, connection.channel).atexit = False

    def close(self, channel: grpc.Channel) -> None:
        """Closes a blocking channel, unless it is closed already."""
        with self._lock:
            if (reference := self._open.pop(channel, None)) is not None:
                if (connection := reference()) is not None:
                    connection.is_closed = True
                channel.close()

    def ask_for_time(self, seconds: float) -> None:
        """Until these have passed, a fork waits for the calling thread to leave gRPC."""
        now = time.monotonic()
        with self._lock:
            self._wanted_until = {thread: until for thread, until in self._wanted_until.items() if until > now}
            self._wanted_until[threading.get_ident()] = now + seconds

    def before_connecting(self) -> None:
        """Raises where a call would hang."""
        if self._is_doomed:
            raise Unavailable(
                "this process was forked from one that had used gRPC, with gRPC's fork support off: set "
                "GRPC_ENABLE_FORK_SUPPORT=1 before grpc is imported, or start workers with 'spawn'"
            )
        if os.getpid() not in self._idle_channels:
            self._idle_channels[os.getpid()] = grpc.insecure_channel("localhost")

    def before_fork(self) -> None:
        self._lock.acquire()
        self._wait_for_threads()
        while any(time.monotonic() < until for thread, until in self._wanted_until.items() if thread in self._inside):
            time.sleep(0.001)
        for channel in list(self._open):
            self.close(channel)
        self._wait_for_threads()

    def _wait_for_threads(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self._inside and time.monotonic() < deadline:
            time.sleep(0.001)

    def in_parent(self) -> None:
        self._lock.release()

    def in_child(self) -> None:
        self._is_doomed = bool(self._idle_channels) and not _has_fork_support()
        self._lock, self._inside = threading.RLock(), set()


fork_gate = _ForkGate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=fork_gate.before_fork, after_in_parent=fork_gate.in_parent, after_in_child=fork_gate.in_child
    )
