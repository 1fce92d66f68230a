"""`Server`, which runs a real server inside another program."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from tensorgen.remote.client import Client
from tensorgen.values.errors import TensorgenError
from tensorgen_server.interface import Device
from tensorgen_server.service.lifecycle import Running, serving
from tensorgen_server.settings import UNIX, Settings


class Server:
    """Runs a real server on a background thread of this process, for example in a test.

    Use it in a `with` block, which starts and stops it.

    Args:
        listen: The gRPC address, as `HOST:PORT`, `:PORT` or `unix:PATH`. The default picks a free loopback port.
        devices: Devices to serve in addition to those of the installed backends.
        **settings: The server's settings. Each is named as its flag of `tensorgen serve`, such as `max_streams=8` for
            `--max-streams 8`.

    Raises:
        InvalidArgument: A setting is unknown or has an invalid value.

    Example:
        >>> from tensorgen_server import Server
        >>> with Server(backends="cpu", max_streams=8) as server, server.client() as client:
        ...     client.randperm(8, seed=7)
        array([5, 2, 6, 3, 1, 0, 7, 4])
    """

    def __init__(self, listen: str = "127.0.0.1:0", *, devices: Iterable[Device] = (), **settings: Any) -> None:
        self.settings = Settings.checked(listen=listen, **settings)
        self._devices = list(devices)
        self._running: Running | None = None
        self._thread: threading.Thread | None = None
        self._stop: Future[None] = Future()

    @property
    def address(self) -> str:
        """The gRPC address to give to a client. Reading it before `start` raises `TensorgenError`."""
        return self._started().address

    @property
    def port(self) -> int:
        """The gRPC port. Reading it raises `TensorgenError` if the server listens on a Unix socket."""
        if self.address.startswith(UNIX):
            raise TensorgenError(f"the server listens on {self.address}, which has no port")
        return int(self.address.rpartition(":")[2])

    @property
    def http_address(self) -> str | None:
        """The HTTP address, or None if `http_listen` was not set."""
        return self._started().http_address

    @property
    def metrics_address(self) -> str | None:
        """The address of the Prometheus metrics, or None if `metrics_listen` was not set."""
        return self._started().metrics_address

    def client(self, **options: Any) -> Client:
        """Creates a client of this server.

        Args:
            **options: The keyword arguments of `Client`, such as `timeout`.

        Returns:
            A new client. Stopping the server does not close it.

        Raises:
            TensorgenError: The server has not been started.

        Example:
            >>> from tensorgen_server import Server
            >>> with Server(backends="cpu") as server, server.client(timeout=60) as client:
            ...     client.linspace(0, 1, 3)
            array([0. , 0.5, 1. ], dtype=float32)
        """
        return Client(self.address, **options)

    def start(self) -> Server:
        """Starts the server, and waits until it is healthy. It does nothing if the server is running.

        Returns:
            This server.

        Raises:
            InvalidArgument: A setting cannot be used, such as an address that is taken or a device that is absent.

        Example:
            >>> from tensorgen_server import Server
            >>> server = Server(backends="cpu").start()
            >>> server.address.startswith("127.0.0.1:")
            True
            >>> server.stop()
        """
        if self._thread is None:
            ready: Future[Running] = Future()
            self._stop = Future()
            thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), name="tensorgen", daemon=True)
            thread.start()
            self._running = ready.result()
            self._thread = thread
        return self

    def stop(self) -> None:
        """Stops the server, and waits until it has shut down. It does nothing if the server is not running.

        The server refuses new calls at once, and gives running calls `grace` seconds to finish.

        Example:
            >>> from tensorgen_server import Server
            >>> server = Server(backends="cpu", grace=5).start()
            >>> server.stop()
        """
        if self._thread is not None:
            self._stop.set_result(None)
            self._thread.join()
            self._thread = None

    def __enter__(self) -> Server:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def _started(self) -> Running:
        if self._running is None:
            raise TensorgenError("the server has not been started: use it in a `with` block, or call start()")
        return self._running

    async def _serve(self, ready: Future[Running]) -> None:
        try:
            async with serving(self.settings, self._devices) as running:
                ready.set_result(running)
                await asyncio.wrap_future(self._stop)
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(error)
