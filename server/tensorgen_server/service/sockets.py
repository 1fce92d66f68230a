"""gRPC's own sockets, which it does not hand out. Only on Linux are any found."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
import urllib.parse
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

Peer = tuple[str, str]
"""A host and a port."""

_T = TypeVar("_T")
_INTERNET = socket.AF_INET, socket.AF_INET6

_TCP_INFO = struct.Struct("=16xI4xI72xI16xQ16xI")
"""Of Linux's `tcp_info`: snd_mss, unacked, total_retrans, bytes_acked and notsent_bytes."""

_ONE_READ = 2**16


class Progress(NamedTuple):
    """How far the bytes that were written to a connection have come."""

    segment_bytes: int
    segments_under_way: int
    segments_resent: int
    arrived: int
    unsent: int

    @property
    def end(self) -> int:
        """By when `arrived` reaches this, all have."""
        return self.arrived + self.segments_under_way * self.segment_bytes + self.unsent

    @property
    def is_safe(self) -> bool:
        """Whether all have left, and so few are under way that a reset behind them would not cost them.

        That is one segment, whose acknowledgement may be put off for 40 ms, or one read on a link that has lost none.
        """
        is_one_read = not self.segments_resent and self.segments_under_way * self.segment_bytes <= _ONE_READ
        return not self.unsent and (self.segments_under_way <= 1 or is_one_read)


@contextlib.contextmanager
def borrowed(descriptor: int) -> Iterator[socket.socket]:
    """The socket, which stays open after the block."""
    # Told that it does not block, Python leaves it alone. Otherwise a default timeout would change it for its owner.
    each = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=descriptor)
    try:
        yield each
    finally:
        each.detach()


def _find(ask: Callable[[socket.socket], _T | None]) -> dict[int, _T]:
    """By descriptor, the answer of each Internet socket that has one."""
    found = {}
    for descriptor in map(int, os.listdir("/dev/fd") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError), borrowed(descriptor) as each:
            if each.family in _INTERNET and (answer := ask(each)):
                found[descriptor] = answer
    return found


def listeners() -> set[tuple[int, int]]:
    """The descriptor and the port of each socket on which this process listens."""
    ports = _find(lambda each: each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) and each.getsockname()[1])
    return set(ports.items())


def connections(port: int) -> dict[Peer, int]:
    """The descriptor of each connection that this process has accepted on a port."""
    peers = _find(lambda each: each.getpeername() if each.getsockname()[1] == port else None)
    return {(peer[0].removeprefix("::ffff:"), str(peer[1])): descriptor for descriptor, peer in peers.items()}


def peer_of(name: str) -> Peer:
    """From gRPC's name for it, such as `ipv4:10.0.0.1:4000` or `ipv6:%5Bfe80::1%252%5D:4000`."""
    host, _, port = urllib.parse.unquote(name).partition(":")[2].rpartition(":")
    return host.strip("[]").partition("%")[0], port


def progress(descriptor: int) -> Progress:
    """All zeros for a connection that has closed, or where the kernel does not tell."""
    with contextlib.suppress(OSError, struct.error), borrowed(descriptor) as each:
        return Progress(*_TCP_INFO.unpack(each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)))
    return Progress(0, 0, 0, 0, 0)
