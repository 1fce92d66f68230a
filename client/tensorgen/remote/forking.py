"""Makes gRPC usable in a process that was forked from one that had used it.

gRPC survives a fork only if its fork support is on and no call is open. Otherwise the child hangs. This module
therefore closes all blocking channels just before a fork. Their calls resume afterwards, as after any broken stream.
If a call had to restart from the beginning, the next fork waits for it.

When its last channel closes, gRPC shuts down on a background thread, and a fork at that moment can deadlock the parent
or the child. A process that has connected therefore keeps one idle channel open, which never connects.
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

_MAX_WAIT_SECONDS = 0.5

inherited: list[Any] = []
"""The parent process's channels. They are never released, since closing one could break the parent's connection."""


def _has_fork_support() -> bool:
    """Returns whether fork support was on when grpc was imported. grpcio has only a private name for that."""
    try:
        return bool(importlib.import_module("grpc._cython.cygrpc").is_fork_support_enabled())
    except (ImportError, AttributeError):
        return os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower() in ("1", "true", "yes", "t", "y")


class Connection(Protocol):
    """An object that owns a blocking channel."""

    channel: Any
    is_closed: bool


class _ForkGate:
    """Keeps a fork from happening during a gRPC call. A thread holds it in a `with` block while it is in gRPC."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._inside: set[int] = set()
        self._wanted_until: dict[int, float] = {}  # by thread
        self._open: dict[grpc.Channel, weakref.ref[Connection]] = {}
        self._idle_channels: dict[int, grpc.Channel] = {}  # by process
        self._would_hang = False

    def __enter__(self) -> None:
        with self._lock:
            self._inside.add(threading.get_ident())

    def __exit__(self, *exc_info: object) -> None:
        self._inside.discard(threading.get_ident())

    def add(self, connection: Connection) -> None:
        """Registers a connection. Its channel is closed before a fork, or when the connection is collected."""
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
        """Makes any fork in the next `seconds` wait until the calling thread has left gRPC."""
        now = time.monotonic()
        with self._lock:
            self._wanted_until = {thread: until for thread, until in self._wanted_until.items() if until > now}
            self._wanted_until[threading.get_ident()] = now + seconds

    def before_connecting(self) -> None:
        """Raises if a call from this process would hang. Otherwise opens the process's idle channel."""
        if self._would_hang:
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
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while self._inside and time.monotonic() < deadline:
            time.sleep(0.001)

    def in_parent(self) -> None:
        self._lock.release()

    def in_child(self) -> None:
        self._would_hang = bool(self._idle_channels) and not _has_fork_support()
        self._lock, self._inside = threading.RLock(), set()


fork_gate = _ForkGate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=fork_gate.before_fork, after_in_parent=fork_gate.in_parent, after_in_child=fork_gate.in_child
    )
