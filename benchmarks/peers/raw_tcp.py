"""The limit of the wire: ready-made bytes over a plain socket, read straight into an array."""

from __future__ import annotations

import socket
from typing import Any

import numpy as np

_CHUNK = 2**21


def fetch(address: str, out: Any) -> Any:
    """Fills an array of bytes, a multiple of the chunk size."""
    host, _, port = address.rpartition(":")
    nbytes, done = out.size, 0
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(nbytes.to_bytes(8, "little"))
        while done < nbytes:
            if not (count := connection.recv_into(out.data[done:])):
                raise ConnectionError("the peer closed early")
            done += count
    return out


def _serve() -> None:
    chunk = np.random.default_rng(0).bytes(_CHUNK)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as connection:
                for _ in range(int.from_bytes(connection.recv(8, socket.MSG_WAITALL), "little") // _CHUNK):
                    connection.sendall(chunk)


if __name__ == "__main__":
    _serve()
