"""Puts a server together on an event loop, and takes it apart again."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass

from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.ledger import Ledger
from tensorgen_server.engine.workers import Workers
from tensorgen_server.interface import Device
from tensorgen_server.service import logs, ports
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.copier import Copier
from tensorgen_server.service.handlers import TensorService
from tensorgen_server.service.health import Health
from tensorgen_server.service.heap import Heap
from tensorgen_server.service.lingering import Lingering
from tensorgen_server.service.listener import Listener
from tensorgen_server.service.metrics import Metrics, exposing
from tensorgen_server.service.receiving import Requests, TinyRequests
from tensorgen_server.service.reflection import reflection_handler
from tensorgen_server.service.security import Security
from tensorgen_server.settings import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Running:
    """A server that is serving."""

    address: str
    metrics_address: str | None
    engine: Engine
    metrics: Metrics
    health: Health


def _reporter(settings: Settings, metrics: Metrics, stack: contextlib.AsyncExitStack) -> Callable[[Call], object]:
    """What is told of each call that has ended. If it has work for every one, that waits until the answer has left."""
    observers: list[Callable[[Call], None]] = [logs.log_call]
    if settings.metrics_listen:
        observers.append(metrics.observe)
    if settings.otlp_endpoint:
        try:
            from tensorgen_server.service.tracing import Tracing
        except ImportError:
            raise InvalidArgument.about(
                "otlp_endpoint", settings.otlp_endpoint, "none without the extra tracing"
            ) from None
        observers.append(stack.enter_context(contextlib.closing(Tracing(settings.otlp_endpoint))).observe)
    if len(observers) == 1 and not logs.logs_every_call():
        return logs.log_call

    def report(call: Call) -> None:
        for observer in observers:
            observer(call)

    call_soon: Callable[..., object] = asyncio.get_running_loop().call_soon
    return functools.partial(call_soon, report)


@contextlib.asynccontextmanager
async def serving(
    settings: Settings, devices: Iterable[Device] = (), owns_process: bool = False, ledger: Ledger | None = None
) -> AsyncIterator[Running]:
    """Serves inside the block, with every kernel compiled and every device tested first. Leaving it drains.

    With a ledger this is one of a server's processes, whose supervisor holds the port and shows the metrics.
    """
    is_whole = ledger is None
    async with contextlib.AsyncExitStack() as stack:
        metrics = Metrics()
        calls = Calls(_reporter(settings, metrics, stack), ledger.name if ledger else secrets.token_hex(8))
        security = stack.enter_context(contextlib.closing(Security(settings, calls)))
        for name, address in (("listen", settings.listen), ("metrics_listen", settings.metrics_listen)):
            if address is not None and is_whole:
                ports.check_free(name, address)
        engine = stack.enter_context(contextlib.closing(Engine(settings, devices, ledger)))
        engine.registry.warm_up(compile_in_child=owns_process)
        keep_freed_buffers()
        workers = stack.enter_context(contextlib.closing(Workers(engine)))
        heap = Heap(engine.limits, owns_process)
        copier = stack.enter_context(contextlib.closing(Copier(heap)))
        requests = Requests(settings, engine.limits, heap, copier)
        lingering = stack.enter_context(contextlib.closing(Lingering(calls)))
        service = TensorService(engine, workers, calls, requests, TinyRequests(engine.limits, heap, copier), lingering)
        metrics.watch(engine, workers)
        metrics_address = stack.enter_context(exposing(settings.metrics_listen, metrics.registry)) if is_whole else None
        health = Health(engine.registry, TinyRequests(engine.limits, heap, copier))
        await health.start()
        listener = Listener(
            [service.handler(), health.handler(), reflection_handler(requests)], security, engine.limits
        )
        await listener.start(is_shared=not is_whole)
        lingering.start(ports.split(listener.address)[1], settings.max_connection_age)
        if is_whole:
            logs.announce(
                settings, listener.address, metrics_address, [each.name for each in engine.registry.healthy()]
            )
        if owns_process:
            gc.freeze()  # Numba's many objects would otherwise lengthen every full collection
            gc.set_threshold(2000)  # Python 3.13's. A few calls in progress pass the earlier 700.
        try:
            yield Running(listener.address, metrics_address, engine, metrics, health)
        finally:
            if calls.active:
                await listener.add_relief()
            _log.info("stopping", extra={"facts": {"calls": calls.active}})
            calls.is_draining = True
            await health.stop()
            await listener.drain(calls)
