"""Assembles a server on an event loop, and drains it at shutdown."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import grpc

from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.ledger import Ledger
from tensorgen_server.engine.workers import Workers
from tensorgen_server.interface import Device
from tensorgen_server.service import ports
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.grpc.health import Health
from tensorgen_server.service.grpc.listener import listen
from tensorgen_server.service.security.reloading import following
from tensorgen_server.service.security.tls import Certificates
from tensorgen_server.service.security.tokens import Tokens
from tensorgen_server.service.telemetry import descriptors, logs
from tensorgen_server.service.telemetry.exposition import exposing
from tensorgen_server.service.telemetry.metrics import Metrics
from tensorgen_server.service.telemetry.record import CallRecord
from tensorgen_server.settings import Settings

if TYPE_CHECKING:
    from tensorgen_server.service.http.listener import HttpServer

_log = logging.getLogger(__name__)

_FLUSH_SECONDS = 5.0
"""How long connections may take to close once no call is active. An open health or reflection stream is then cut."""


@dataclass(frozen=True)
class Running:
    """A server that is serving."""

    address: str
    http_address: str | None
    metrics_address: str | None
    engine: Engine
    metrics: Metrics
    health: Health


@contextlib.asynccontextmanager
async def serving(
    settings: Settings,
    devices: Iterable[Device] = (),
    owns_process: bool = False,
    ledger: Ledger | None = None,
    is_last: bool = True,
) -> AsyncIterator[Running]:
    """Serves inside the block, with every kernel compiled and every device tested first. Leaving it drains.

    Args:
        settings: The flags.
        devices: Served beside those of the installed backends.
        owns_process: Whether the process runs nothing else.
        ledger: Makes this one of several processes, whose supervisor holds the ports and shows the metrics.
        is_last: Whether the others have all started. Until then, health says NOT_SERVING.
    """
    async with contextlib.AsyncExitStack() as stack:
        metrics = Metrics(has_names=os.path.isdir(settings.token_file or ""))
        report = _reporter(settings, metrics, stack)
        certificates = Certificates.of(settings)
        tokens = Tokens.of(settings)
        stack.enter_context(following([files for files in (certificates, tokens) if files is not None]))
        for name in ("listen", "http_listen", "metrics_listen"):
            if (address := getattr(settings, name)) is not None and ledger is None:
                ports.check_free(name, address)
        engine = stack.enter_context(contextlib.closing(Engine(settings, devices, ledger)))
        engine.registry.warm_up(compile_in_child=owns_process)
        keep_freed_buffers()
        workers = stack.enter_context(contextlib.closing(Workers(engine)))
        calls = Calls(engine, workers, tokens, report, ledger.name if ledger else secrets.token_hex(8))
        stack.callback(asyncio.ensure_future(calls.supervise()).cancel)
        stack.callback(asyncio.ensure_future(descriptors.watch()).cancel)
        metrics.watch(calls, workers)
        health = Health(engine.registry, is_last)
        await health.start()
        http, http_address = await _listen_for_http(calls, health, certificates, stack)
        exposed = exposing(None if ledger else settings.metrics_listen, metrics.registry, health.is_ready)
        metrics_address = stack.enter_context(exposed)
        server, address = await listen(calls, health, certificates)
        if ledger is None:
            names = [device.name for device in engine.registry.healthy()]
            logs.announce(settings, address, http_address, metrics_address, names)
        if owns_process:
            gc.freeze()  # Numba's many objects would otherwise lengthen every full collection
        try:
            yield Running(address, http_address, metrics_address, engine, metrics, health)
        finally:
            await _drain(server, http, calls, health, settings.grace)


async def _listen_for_http(
    calls: Calls, health: Health, certificates: Certificates | None, stack: contextlib.AsyncExitStack
) -> tuple[HttpServer | None, str | None]:
    """Starts the HTTP server, if there is to be one, and returns it with its address."""
    limits = calls.engine.limits
    if (asked := limits.settings.http_listen) is None:
        return None, None
    from tensorgen_server.service.http.listener import HttpServer

    listener = stack.enter_context(ports.listening("http_listen", asked, is_shared=limits.processes > 1))
    server = HttpServer(calls, health.is_ready)
    address = ports.address_of(listener, asked)
    await server.start(listener, certificates)
    stack.callback(server.stop_listening)
    return server, address


def _reporter(settings: Settings, metrics: Metrics, stack: contextlib.AsyncExitStack) -> Callable[[CallRecord], None]:
    """Returns the function that logs, counts and traces a call that has ended."""
    observers: list[Callable[[CallRecord], None]] = [logs.log_call]
    if settings.metrics_listen:
        observers.append(metrics.observe)
    if endpoint := settings.otlp_endpoint:
        try:
            from tensorgen_server.service.telemetry.tracing import Tracing
        except ImportError:
            raise InvalidArgument.about("otlp_endpoint", endpoint, "none without the extra tracing") from None
        observers.append(stack.enter_context(contextlib.closing(Tracing(endpoint))).observe)

    def report(call: CallRecord) -> None:
        for observer in observers:
            observer(call)

    return report


async def _drain(server: grpc.aio.Server, http: HttpServer | None, calls: Calls, health: Health, grace: float) -> None:
    """Finishes the running calls, and only then sends GOAWAY.

    After a GOAWAY, gRPC closes a socket as soon as its last call has ended. On a slow link, the end of that call is
    still in the kernel's buffer and is lost.
    """
    deadline = time.monotonic() + grace
    running = set(calls.active)
    calls.is_draining = True
    await health.stop()
    _log.info("stopping", extra={"facts": {"calls": len(running)}})
    while running & calls.active and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    stopping = asyncio.ensure_future(server.stop(grace + _FLUSH_SECONDS))
    if http is not None:
        http.stop_listening()
    while calls.active and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    flush = min(max(deadline - time.monotonic(), 0), _FLUSH_SECONDS)
    await asyncio.gather(stopping, server.stop(flush), *([] if http is None else [http.stop(flush)]))
