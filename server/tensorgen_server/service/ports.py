"""Opens listening sockets, and keeps other servers off their ports.

Two sockets share a port only if both have SO_REUSEPORT. gRPC sets that by default, so that a second server would
silently take half the connections. Here it is set only for the processes of one server.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.settings import UNIX


def with_port(address: str, port: int) -> str:
    """Returns the address with another port. A Unix socket's address is returned unchanged."""
    return address if address.startswith(UNIX) else f"{address.rpartition(':')[0]}:{port}"


def address_of(listener: socket.socket, asked: str) -> str:
    """Returns the address that was asked for, with the port that the socket got."""
    return asked if asked.startswith(UNIX) else with_port(asked, listener.getsockname()[1])


@contextlib.contextmanager
def listening(name: str, address: str, is_shared: bool = False) -> Iterator[socket.socket]:
    """Yields a socket that listens on `address`. `name` is the setting that an error names.

    Raises:
        InvalidArgument: It cannot listen there. gRPC would log several lines and not give the cause.
    """
    path = address.removeprefix(UNIX).removeprefix("//") if address.startswith(UNIX) else None
    try:
        listener = _on_port(address, is_shared) if path is None else _on_path(path)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InvalidArgument.about(name, address, f"an address to listen on ({cause})") from None
    try:
        with listener:
            yield listener
    finally:
        if path is not None:
            Path(path).unlink(missing_ok=True)


def _on_port(address: str, is_shared: bool) -> socket.socket:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        family, _, _, _, resolved = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_dual = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(resolved[:2], family=family, reuse_port=is_shared, dualstack_ipv6=is_dual)
    except OSError as error:
        if host == "::" and error.errno != errno.EADDRINUSE:  # without IPv6, gRPC takes :: as 0.0.0.0
            return _on_port(f"0.0.0.0:{port}", is_shared)
        raise


def _on_path(path: str) -> socket.socket:
    """Listens on a Unix socket. It replaces a stale socket, but not a running server's, nor any other file."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if Path(path).is_socket() and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
    with contextlib.ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(path)
        listener.listen()
        on_failure.pop_all()
    return listener


def check_free(name: str, address: str) -> str:
    """Raises unless `address` can be listened on. Returns the address, with a free port instead of port 0."""
    with listening(name, address) as probe:
        return address_of(probe, address)


@contextlib.contextmanager
def claimed(name: str, address: str) -> Iterator[str]:
    """Reserves a port for a server's processes, even while none listens, and yields its address. Linux only."""
    if address.startswith(UNIX):
        raise InvalidArgument.about(
            name, address, "HOST:PORT with --processes, since processes cannot share a Unix socket"
        )
    address = check_free(name, address)
    with listening(name, address) as holder:
        holder.shutdown(socket.SHUT_RD)  # it stops listening, and stays bound since it named its port
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        yield address
