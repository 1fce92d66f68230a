"""OpenTelemetry spans. Imported only when an endpoint is set, since its libraries are an extra."""

from __future__ import annotations

import time
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tensorgen.wire.schema import SERVICE
from tensorgen_server.service.telemetry.record import CallRecord

_PATH = "/v1/traces"

_SERVER_ERRORS = ("UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS")
"""The codes that OpenTelemetry's conventions for gRPC count as server errors."""


def _as_rpc(call: CallRecord) -> tuple[str, dict[str, Any]]:
    method = f"{SERVICE}/{call.method}"
    return method, {"rpc.system.name": "grpc", "rpc.method": method, "rpc.status_code": call.code}


def _as_http(call: CallRecord) -> tuple[str, dict[str, Any]]:
    verb, _, route = call.method.partition(" ")
    attributes = {"http.request.method": verb if route else "_OTHER", "http.route": route}
    return call.method, attributes | {"http.response.status_code": call.http_status}


class Tracing:
    """One server span for each call, under the caller's `traceparent`."""

    def __init__(self, endpoint: str) -> None:
        resource = Resource.create({"service.name": "tensorgen"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource)
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix(_PATH) + _PATH, timeout=5)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("tensorgen")

    def observe(self, call: CallRecord) -> None:
        """Records a call that has ended."""
        now = time.time_ns()
        name, attributes = _as_rpc(call) if call.protocol == "grpc" else _as_http(call)
        attributes |= {
            "network.peer.address": call.host,
            "network.peer.port": call.port,
            "tensorgen.caller": call.caller,
            "tensorgen.operation": call.operation,
            "tensorgen.device": call.device,
            "tensorgen.bytes": call.sent,
            "tensorgen.request_id": call.request_id,
        }
        span = self._tracer.start_span(
            name,
            propagate.extract(call.metadata),
            trace.SpanKind.SERVER,
            {key: value for key, value in attributes.items() if value not in (None, "")},
            start_time=now - round(call.seconds * 1e9),
        )
        if call.code in _SERVER_ERRORS:
            span.set_attribute("error.type", call.code)
            span.set_status(trace.StatusCode.ERROR, call.code)
        span.end(now)

    def close(self) -> None:
        """Exports the remaining spans."""
        self._provider.shutdown()
