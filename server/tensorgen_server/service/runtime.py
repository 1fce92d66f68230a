"""Puts a server together on an event loop, and takes it apart again."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass

import grpc
import prometheus_client
from grpc_health.v1 import health

from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.remote.replicas import is_loopback
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.backends.registry import Registry
from tensorgen_server.engine.admission import Limits
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.workers import Workers
from tensorgen_server.interface import Device
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.gate import window_bytes
from tensorgen_server.service.handlers import TensorService
from tensorgen_server.service.health import add_health
from tensorgen_server.service.heap import Heap
from tensorgen_server.service.logs import log_call
from tensorgen_server.service.metrics import Metrics
from tensorgen_server.service.receiving import Requests, TinyRequests
from tensorgen_server.service.reflection import add_reflection
from tensorgen_server.service.security import TokenCheck, read_tokens, tls_credentials
from tensorgen_server.settings import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Running:
    """A server that is serving."""

    address: str
    metrics_address: str | None


def _grpc_options(settings: Settings, limits: Limits) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # or a second server would silently share the port
        # A little above our own limit, which can then answer by name.
        ("grpc.max_receive_message_length", min(settings.max_request_bytes + 2**20, 2**31 - 1)),
        ("grpc.http2.bdp_probe", 0),  # or gRPC widens the window until it holds all of each request that is unread
        ("grpc.http2.lookahead_bytes", window_bytes(limits)),
        ("grpc.per_message_decompression", 0),  # see compression.py
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_ping_strikes", 0),  # clients may ping as often as they like
        ("grpc.http2.min_ping_interval_without_data_ms", 0),
        # gRPC cancels calls that wait for a handler beyond these; admission is the handlers' job.
        ("grpc.server.max_pending_requests", 2**16),
        ("grpc.server.max_pending_requests_hard_limit", 2**17),
    ]


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _check_can_bind(name: str, address: str) -> None:
    """gRPC would log several lines and not give the cause."""
    try:
        family, _, _, _, place = socket.getaddrinfo(*_split(address), type=socket.SOCK_STREAM)[0]
        socket.create_server(place[:2], family=family).close()
    except OSError as error:
        if _split(address)[0] != "::" or error.errno == errno.EADDRINUSE:  # without IPv6, gRPC takes :: as 0.0.0.0
            cause = (error.strerror or "").partition(" (while")[0]
            raise InvalidArgument.about(name, address, f"an address to listen on ({cause})") from None


def _observers(settings: Settings, metrics: Metrics, stack: contextlib.AsyncExitStack) -> list[Callable[[Call], None]]:
    observers: list[Callable[[Call], None]] = [log_call, metrics.observe] if settings.metrics_listen else [log_call]
    if settings.otlp_endpoint:
        try:
            from tensorgen_server.service.tracing import Tracing
        except ImportError:
            raise InvalidArgument.about(
                "otlp_endpoint", settings.otlp_endpoint, "none without the extra tracing"
            ) from None
        observers.append(stack.enter_context(contextlib.closing(Tracing(settings.otlp_endpoint))).observe)
    return observers


def _serve_metrics(address: str | None, metrics: Metrics, stack: contextlib.AsyncExitStack) -> str | None:
    if address is None:
        return None
    host, port = _split(address)
    server, _ = prometheus_client.start_http_server(port, host, metrics.registry)
    stack.callback(server.server_close)
    stack.callback(server.shutdown)
    return f"{address.rpartition(':')[0]}:{server.server_port}"


@contextlib.asynccontextmanager
async def serving(
    settings: Settings, devices: Iterable[Device] = (), owns_process: bool = False
) -> AsyncIterator[Running]:
    """Serves inside the block, with every kernel compiled and every device tested first. Leaving it drains."""
    credentials = tls_credentials(settings)
    tokens = read_tokens(settings.token_file) if settings.token_file is not None else None
    for name, address in (("listen", settings.listen), ("metrics_listen", settings.metrics_listen)):
        if address is not None:
            _check_can_bind(name, address)
    async with contextlib.AsyncExitStack() as stack:
        metrics = Metrics()
        calls = Calls(_observers(settings, metrics, stack))
        engine = stack.enter_context(contextlib.closing(Engine(settings, devices)))
        registry = engine.registry
        registry.warm_up(compile_in_child=owns_process)
        keep_freed_buffers()
        workers = stack.enter_context(contextlib.closing(Workers(engine)))
        heap = Heap(engine.limits, owns_process)
        requests = Requests(settings, engine.limits, heap)
        service = TensorService(engine, workers, calls, requests, heap)
        metrics.watch(engine, workers)
        metrics_address = _serve_metrics(settings.metrics_listen, metrics, stack)

        interceptors = [TokenCheck(tokens, calls)] if tokens else []
        server = grpc.aio.server(
            handlers=[service.handler()], interceptors=interceptors, options=_grpc_options(settings, engine.limits)
        )
        health_servicer = await add_health(server, registry, TinyRequests(engine.limits, heap))
        add_reflection(server, requests)
        try:
            port = (
                server.add_secure_port(settings.listen, credentials)
                if credentials
                else server.add_insecure_port(settings.listen)
            )
        except RuntimeError:
            raise InvalidArgument.about("listen", settings.listen, "an address that is free") from None
        await server.start()
        running = Running(f"{settings.listen.rpartition(':')[0]}:{port}", metrics_address)
        _announce(running, settings, registry)
        try:
            yield running
        finally:
            await _drain(server, health_servicer, calls, settings.grace)


def _announce(running: Running, settings: Settings, registry: Registry) -> None:
    if not is_loopback(settings.listen) and not (settings.token_file or settings.tls_client_ca):
        _log.warning(
            "anyone who can reach this port can use it: set --token-file or --tls-client-ca for authentication"
        )
    facts = {"devices": [device.name for device in registry.healthy()], "metrics": running.metrics_address}
    _log.info("listening on %s", running.address, extra={"facts": facts})


async def _drain(
    server: grpc.aio.Server, health_servicer: health.aio.HealthServicer, calls: Calls, grace: float
) -> None:
    """gRPC's own graceful stop would refuse health checks too, so the server stays up until its calls are done."""
    _log.info("stopping", extra={"facts": {"calls": calls.active}})
    calls.is_draining = True
    await health_servicer.enter_graceful_shutdown()
    deadline = time.monotonic() + grace
    while calls.active and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    await server.stop(0 if calls.active else 1)
