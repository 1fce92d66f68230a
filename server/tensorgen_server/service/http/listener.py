"""Starts and stops the HTTP server. It is imported only with --http-listen, since aiohttp takes a while to load."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from tensorgen_server.service.calls import Calls
from tensorgen_server.service.http.routes import Routes
from tensorgen_server.service.security.tls import Certificates

_IDLE_SECONDS = 620
"""Longer than the usual load balancers keep a connection, or one would send a request as we close it."""

_log = logging.getLogger(__name__)
# aiohttp answers a request that is not HTTP with 400. Its log line would quote the request, which may hold a token.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class HttpServer:
    """Serves on the running event loop."""

    _listener: asyncio.Server

    def __init__(self, calls: Calls, is_ready: Callable[[], bool]) -> None:
        self._server = web.Server(
            Routes(calls, is_ready).handle,
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=_IDLE_SECONDS,
            access_log=None,
            logger=_log,
        )

    async def start(self, listener: socket.socket, certificates: Certificates | None) -> None:
        """Accepts connections from a socket."""
        context = None if certificates is None else certificates.context()
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(
            self._server, sock=listener.dup(), ssl=context, backlog=socket.SOMAXCONN
        )
        listener.close()

    def stop_listening(self) -> None:
        """Refuses new connections."""
        self._listener.close()

    async def stop(self, seconds: float) -> None:
        """Closes every connection, after up to `seconds` for its buffered bytes to be sent."""
        self.stop_listening()
        deadline = time.monotonic() + seconds
        transports = [handler.transport for handler in self._server.connections if handler.transport is not None]
        for transport in transports:
            transport.close()
        while self._server.connections and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        for transport in transports:
            transport.abort()
        await self._server.shutdown(1)
