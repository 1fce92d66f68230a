"""Who may listen on a port.

Two sockets share one only if both have SO_REUSEPORT. gRPC sets that by default, so that a second server would silently
take half the connections. Here it is set only for the processes of one server.
"""

from __future__ import annotations

import errno
import socket

from tensorgen.values.errors import InvalidArgument


def split(address: str) -> tuple[str, int]:
    """Returns the host and the port."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def with_port(address: str, port: int) -> str:
    """Returns the address with another port."""
    return f"{address.rpartition(':')[0]}:{port}"


def _listen_alone(name: str, address: str) -> socket.socket:
    """Names the cause of a failure, where gRPC would log several lines and not give it."""
    host, port = split(address)
    try:
        family, _, _, _, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(
            place[:2], family=family, dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6()
        )
    except OSError as error:
        if host == "::" and error.errno != errno.EADDRINUSE:  # without IPv6, gRPC takes :: as 0.0.0.0
            return _listen_alone(name, f"0.0.0.0:{port}")
        cause = (error.strerror or "").partition(" (while")[0]
        raise InvalidArgument.about(name, address, f"an address to listen on ({cause})") from None


def check_free(name: str, address: str) -> int:
    """Raises unless the setting of this name could be listened on. Returns the port, or for 0 a free one."""
    with _listen_alone(name, address) as probe:
        return int(probe.getsockname()[1])


def claim(address: str) -> socket.socket:
    """Keeps a port for the processes of one server, also while none of them listens. Linux alone."""
    holder = _listen_alone("listen", with_port(address, check_free("listen", address)))
    holder.shutdown(socket.SHUT_RD)  # it stops listening, and stays bound since it named its port
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder
