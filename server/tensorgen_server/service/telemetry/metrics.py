"""Prometheus metrics."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tensorgen import __version__
from tensorgen_server.service.telemetry.record import CallRecord

if TYPE_CHECKING:  # a supervisor loads no kernels
    from tensorgen_server.engine.workers import Workers
    from tensorgen_server.service.calls import Call, Calls

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600)


class _CallerStreams(Collector):
    def __init__(self, active: Collection[Call]) -> None:
        self._active = active

    def collect(self) -> Iterator[prometheus.Metric]:
        family = GaugeMetricFamily("tensorgen_caller_streams", "Calls in progress, by caller.", labels=["caller"])
        counts = collections.Counter(call.token_name for call in list(self._active) if call.reservation.has_slot)
        for name, count in counts.items():
            family.add_metric([name], count)
        yield family


class Metrics:
    """The metrics of one server. No label ever holds a caller's text."""

    def __init__(self, has_names: bool) -> None:
        """Creates the metrics. The counters have the label `caller` only with `has_names`, that is, named tokens."""
        self._has_names = has_names
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        labels = "operation", "device"
        caller = ["caller"] if has_names else []
        self._calls = self._new(prometheus.Counter, "calls", "Calls that have ended.", (*labels, "code", *caller))
        self._seconds = self._new(
            prometheus.Histogram, "call_seconds", "How long calls took.", labels, buckets=_SECONDS
        )
        self._bytes = self._new(prometheus.Counter, "sent_bytes", "Bytes of response messages.", (*labels, *caller))
        self._series = functools.cache(self._find_series)

    def _new(self, kind: Any, name: str, text: str, labels: tuple[str, ...] = (), **more: Any) -> Any:
        return kind(f"tensorgen_{name}", text, labels, registry=self.registry, **more)

    def _find_series(self, operation: str, device: str, code: str, name: str) -> tuple[Any, Any, Any]:
        labels = operation, device
        caller = [name] if self._has_names else []
        return (
            self._calls.labels(*labels, code, *caller),
            self._seconds.labels(*labels),
            self._bytes.labels(*labels, *caller),
        )

    def watch(self, calls: Calls, workers: Workers) -> None:
        """Adds the gauges, which are read when they are scraped."""
        limits = calls.engine.limits
        devices = calls.engine.registry
        gauge = functools.partial(self._new, prometheus.Gauge)
        gauge("build_info", "Always 1.", ("version",)).labels(__version__).set(1)
        gauge("streams", "Calls in progress.").set_function(lambda: limits.streams.taken)
        gauge("streams_limit", "The slots for those calls.").set(limits.streams.limit)
        self.registry.register(_CallerStreams(calls.active))
        gauge("waiting_calls", "Calls waiting for a slot.").set_function(lambda: len(calls.queue))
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
        calls, seconds, sent = self._series(call.operation, call.device, call.code, call.token_name)
        calls.inc()
        seconds.observe(call.seconds)
        sent.inc(call.sent)
