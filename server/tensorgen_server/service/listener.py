"""The gRPC servers on one port: the one that serves, and during a drain the one that relieves it."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

import grpc

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.engine.admission import Limits
from tensorgen_server.service import ports, sockets
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.gate import window_bytes
from tensorgen_server.service.security import Security

_NEVER = 2**31 - 1

_RELIEF_AGE = 1.0
"""A client that comes back to a stopping server is soon told again to look for others."""
_HANDOVER_SECONDS = 0.25
"""For the call of a connection that has just been made, such as a probe's, which a server that stops would cancel."""


def _options(limits: Limits, age: float, is_shared: bool) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", int(is_shared)),
        ("grpc.enable_channelz", 0),  # which would count every call for a service that we do not offer
        ("grpc.max_connection_age_ms", min(max(round(age * 1000), 1), _NEVER) if age else _NEVER),
        ("grpc.max_connection_idle_ms", 1_800_000),  # of a client that has vanished
        # A little above our own limit, which can then answer by name.
        ("grpc.max_receive_message_length", min(limits.settings.max_request_bytes + 2**20, _NEVER)),
        ("grpc.http2.bdp_probe", 0),  # or gRPC widens the window until it holds all of each request that is unread
        ("grpc.http2.lookahead_bytes", window_bytes(limits)),
        ("grpc.http2.max_frame_size", window_bytes(limits)),
        ("grpc.per_message_decompression", 0),  # see compression.py
        # Pings show a proxy that a silent call is alive. It answers none while its own reader is slow.
        ("grpc.keepalive_time_ms", 1000),
        ("grpc.keepalive_timeout_ms", 120_000),
        ("grpc.http2.ping_timeout_ms", 120_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),  # clients may ping as often as they like
        ("grpc.http2.min_ping_interval_without_data_ms", 0),
        # gRPC cancels calls that wait for a handler beyond these; admission is the handlers' job.
        ("grpc.server.max_pending_requests", 2**16),
        ("grpc.server.max_pending_requests_hard_limit", 2**17),
    ]


class Listener:
    """Serves some handlers."""

    def __init__(self, handlers: Sequence[grpc.GenericRpcHandler], security: Security, limits: Limits) -> None:
        self._handlers, self._security, self._limits = handlers, security, limits
        self._servers: list[grpc.aio.Server] = []
        self._descriptors: list[int] = []
        self.address = limits.settings.listen

    async def start(self, is_shared: bool) -> None:
        """Listens: alone, or beside the other processes of its server."""
        before = sockets.listeners()
        try:
            await self._add_server(self._limits.settings.max_connection_age, is_shared)
        except RuntimeError:
            raise InvalidArgument.about("listen", self.address, "an address that is free") from None
        own_port = ports.split(self.address)[1]
        self._descriptors = [descriptor for descriptor, port in sockets.listeners() - before if port == own_port]

    async def _add_server(self, age: float, is_shared: bool) -> None:
        server = grpc.aio.server(
            handlers=self._handlers,
            interceptors=self._security.interceptors,
            options=_options(self._limits, age, is_shared),
        )
        if (credentials := self._security.credentials()) is None:
            port = server.add_insecure_port(self.address)
        else:
            port = server.add_secure_port(self.address, credentials)
        await server.start()
        self._servers.append(server)
        self.address = ports.with_port(self.address, port)

    async def add_relief(self) -> None:
        """Has a second server take the new connections of a drain: health, and callers with nowhere else to go.

        Only a gRPC server that stops sends GOAWAY, and it closes its port too.
        """
        # RuntimeError is for a port that cannot be shared.
        with contextlib.suppress(RuntimeError), ports.handing_over(self._descriptors):
            await self._add_server(_RELIEF_AGE, is_shared=True)

    async def drain(self, calls: Calls) -> None:
        """Sends every client away, and returns when the calls are done or the grace is over.

        The relief stays until the calls that were running at the start are done.
        """
        grace = self._limits.settings.grace
        deadline = time.monotonic() + grace

        async def wait_while(is_busy: Callable[[], int]) -> None:
            while is_busy() and time.monotonic() < deadline:
                await asyncio.sleep(0.02)

        if len(self._servers) > 1:
            await asyncio.sleep(min(_HANDOVER_SECONDS, grace))
        stops = []
        for server, is_busy in zip(
            self._servers, (lambda: calls.active - calls.late, lambda: calls.active), strict=False
        ):
            stops.append(asyncio.ensure_future(server.stop(grace + 1)))
            await wait_while(is_busy)
        await asyncio.gather(*stops, *(server.stop(0 if calls.active else 1) for server in self._servers))
