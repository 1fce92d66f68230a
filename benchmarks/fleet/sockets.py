"""Ports on loopback."""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A free one that servers can listen on. During the block the kernel gives it to nobody who asks for any port."""
    with socket.socket() as holder:
        holder.bind(("", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield holder.getsockname()[1]


def free_port() -> int:
    """One that nothing is using now, on any address. The next call may give the same."""
    with reserved_port() as port:
        return port


def accepts(port: int, host: str = "127.0.0.1") -> bool:
    """Whether something listens."""
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def wait_for_port(host: str, port: int, is_alive: Callable[[], bool]) -> None:
    """Until a process that is starting listens."""
    while not accepts(port, host):
        if not is_alive():
            raise RuntimeError(f"what should listen on {host}:{port} has ended")
        time.sleep(0.01)
