"""OpenTelemetry spans. Imported only when an endpoint is set, since its libraries are an extra."""

from __future__ import annotations

import time

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tensorgen.wire.schema import SERVICE
from tensorgen_server.service.telemetry.record import CallRecord

_PATH = "/v1/traces"

_SERVER_ERRORS = ("UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS")
"""By the conventions for gRPC, any other code is the caller's doing."""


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
        now, method = time.time_ns(), f"{SERVICE}/{call.method}"
        span = self._tracer.start_span(
            method,
            propagate.extract(call.metadata),
            trace.SpanKind.SERVER,
            {
                "rpc.system.name": "grpc",
                "rpc.method": method,
                "rpc.status_code": call.code,
                "tensorgen.operation": call.operation,
                "tensorgen.device": call.device,
                "tensorgen.bytes": call.sent,
                "tensorgen.request_id": call.request_id,
            },
            start_time=now - round(call.seconds * 1e9),
        )
        if call.code in _SERVER_ERRORS:
            span.set_attribute("error.type", call.code)
            span.set_status(trace.StatusCode.ERROR, call.code)
        span.end(now)

    def close(self) -> None:
        """Sends what is left."""
        self._provider.shutdown()
