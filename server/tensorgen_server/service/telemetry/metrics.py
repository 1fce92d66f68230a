"""Prometheus metrics."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any

import prometheus_client as prometheus

from tensorgen_server.service import ports
from tensorgen_server.service.telemetry.record import CallRecord

if TYPE_CHECKING:  # a supervisor loads no kernels
    from tensorgen_server.engine.engine import Engine
    from tensorgen_server.engine.workers import Workers

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600)


class Metrics:
    """The metrics of one server. No label ever holds a caller's text."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        labels = "operation", "device"
        self._calls = self._new(prometheus.Counter, "calls", "Calls that have ended.", (*labels, "code"))
        self._seconds = self._new(
            prometheus.Histogram, "call_seconds", "How long calls took.", labels, buckets=_SECONDS
        )
        self._bytes = self._new(prometheus.Counter, "sent_bytes", "Bytes of response messages.", labels)
        self._series = functools.cache(self._find_series)

    def _new(self, kind: Any, name: str, text: str, labels: tuple[str, ...] = (), **more: Any) -> Any:
        return kind(f"tensorgen_{name}", text, labels, registry=self.registry, **more)

    def _find_series(self, operation: str, device: str, code: str) -> tuple[Any, Any, Any]:
        labels = operation, device
        return self._calls.labels(*labels, code), self._seconds.labels(*labels), self._bytes.labels(*labels)

    def watch(self, engine: Engine, workers: Workers, queue: Sized) -> None:
        """Adds the gauges, which are read when they are scraped."""
        limits, devices = engine.limits, engine.registry
        gauge = functools.partial(self._new, prometheus.Gauge)
        gauge("streams", "Calls in progress.").set_function(lambda: limits.streams.taken)
        gauge("waiting_calls", "Calls waiting for a slot.").set_function(lambda: len(queue))
        reserved = gauge("memory_reserved_bytes", "Memory reserved for large requests, and for work held whole.")
        reserved.set_function(lambda: limits.memory.taken)
        gauge("memory_limit_bytes", "The most that can be reserved.").set(limits.memory.limit)
        depth = gauge("queue_depth", "Calls waiting for a time slice on a worker.", ("device",))
        for worker in workers.all:
            depth.labels(worker.name).set_function(lambda worker=worker: worker.depth)
        healthy = gauge("device_healthy", "0 while a device is out of service.", ("device",))
        for device in devices.loaded():
            healthy.labels(device.name).set_function(lambda device=device: device in devices.healthy())

    def observe(self, call: CallRecord) -> None:
        """Counts a call that has ended."""
        calls, seconds, sent = self._series(call.operation, call.device, call.code)
        calls.inc()
        seconds.observe(call.seconds)
        sent.inc(call.sent)


@contextlib.contextmanager
def exposing(address: str | None, registry: prometheus.CollectorRegistry) -> Iterator[str | None]:
    """Serves metrics over HTTP inside the block, if there is an address, and gives it with its port."""
    if address is None:
        yield None
        return
    host, port = ports.split(address)
    server, _ = prometheus.start_http_server(port, host, registry)
    try:
        yield ports.with_port(address, server.server_port)
    finally:
        server.shutdown()
        server.server_close()
