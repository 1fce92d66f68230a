"""A real server inside another program."""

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
    """Serves from a thread of its own, on a free loopback port unless `listen` says otherwise.

    The keyword arguments are the flags of `tensorgen serve`, such as `max_streams=8`. `devices` are served beside
    those of the installed backends.
    """

    def __init__(self, listen: str = "127.0.0.1:0", *, devices: Iterable[Device] = (), **settings: Any) -> None:
        self.settings = Settings.checked(listen=listen, **settings)
        self._devices = list(devices)
        self._running: Running | None = None
        self._thread: threading.Thread | None = None
        self._stop: Future[None] = Future()

    @property
    def address(self) -> str:
        """`host:port`, for a client."""
        return self._started().address

    @property
    def port(self) -> int:
        """The port that it listens on."""
        if self.address.startswith(UNIX):
            raise TensorgenError(f"the server listens on {self.address}, which has no port")
        return int(self.address.rpartition(":")[2])

    @property
    def http_address(self) -> str | None:
        """`host:port` for HTTP, if `http_listen` was set."""
        return self._started().http_address

    @property
    def metrics_address(self) -> str | None:
        """`host:port` of the metrics, if `metrics_listen` was set."""
        return self._started().metrics_address

    def client(self, **options: Any) -> Client:
        """A new client of this server."""
        return Client(self.address, **options)

    def start(self) -> Server:
        """Returns once the server is healthy, or raises what stopped it."""
        if self._thread is None:
            ready: Future[Running] = Future()
            self._stop = Future()
            thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), name="tensorgen", daemon=True)
            thread.start()
            self._running, self._thread = ready.result(), thread
        return self

    def stop(self) -> None:
        """Refuses new calls, gives running ones `grace` seconds, and returns when the server is gone."""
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
