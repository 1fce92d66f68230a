"""Builds the gRPC server: its options, its services, and the interceptor in front of them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tensorgen.values.errors import InvalidArgument
from tensorgen.wire.schema import SERVICE
from tensorgen_server.service import ports
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.grpc.health import Health
from tensorgen_server.service.grpc.servicer import TensorService
from tensorgen_server.service.security.tls import Certificates
from tensorgen_server.settings import Settings

_NEVER = 2**31 - 1

_WINDOW_BYTES = 4 * 2**20
"""How much of a request a client may send before we read it. Across a network, each further window is a round trip."""


class _Interceptor(grpc.aio.ServerInterceptor):
    """Limits the request size of health and reflection. Reflection needs a token, and health does not."""

    def __init__(self, service: TensorService) -> None:
        self._service = service

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        service = handler_call_details.method[1:].partition("/")[0]
        handler = await continuation(handler_call_details)
        if handler is None or service == SERVICE:
            return handler
        return self._service.bounded(handler, needs_token=service != health.SERVICE_NAME)


def _options(settings: Settings, is_shared: bool) -> list[tuple[str, int]]:
    age = settings.max_connection_age
    return [
        ("grpc.so_reuseport", int(is_shared)),
        ("grpc.enable_channelz", 0),  # it would count every call, for a service that is not offered
        ("grpc.max_connection_age_ms", min(max(round(age * 1000), 1), _NEVER) if age else _NEVER),
        ("grpc.max_connection_idle_ms", 1_800_000),  # closes the connection of a client that has vanished
        # A little above our own limit, so that our error, which names the flag, comes first.
        ("grpc.max_receive_message_length", min(settings.max_request_bytes + 2**20, _NEVER)),
        ("grpc.http2.bdp_probe", 0),  # or gRPC widens the window until it holds all of each unread request
        ("grpc.http2.lookahead_bytes", _WINDOW_BYTES),
        ("grpc.http2.max_frame_size", _WINDOW_BYTES),
        ("grpc.per_message_decompression", 0),  # see compression.py
        # Pings show a proxy that a silent call is alive. It answers none while its own reader is slow.
        ("grpc.keepalive_time_ms", 1000),
        ("grpc.keepalive_timeout_ms", 120_000),
        ("grpc.http2.ping_timeout_ms", 120_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),  # clients may ping as often as they like
        ("grpc.http2.min_ping_interval_without_data_ms", 0),
        # gRPC cancels calls that wait for a handler beyond these. Our own queue refuses them with a retry hint.
        ("grpc.server.max_pending_requests", 2**16),
        ("grpc.server.max_pending_requests_hard_limit", 2**17),
    ]


async def listen(calls: Calls, status: Health, certificates: Certificates | None) -> tuple[grpc.aio.Server, str]:
    """Starts a gRPC server, and returns it with its address."""
    limits = calls.engine.limits
    address = limits.settings.listen
    service = TensorService(calls)
    server = grpc.aio.server(
        handlers=[service.handlers()],
        interceptors=[_Interceptor(service)],
        options=_options(limits.settings, is_shared=limits.processes > 1),
    )
    health_pb2_grpc.add_HealthServicer_to_server(status.servicer, server)
    reflection.enable_server_reflection((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
    try:
        if certificates is None:
            port = server.add_insecure_port(address)
        else:
            port = server.add_secure_port(address, certificates.credentials())
    except RuntimeError:
        raise InvalidArgument.about("listen", address, "an address that is free") from None
    await server.start()
    return server, ports.with_port(address, port)
