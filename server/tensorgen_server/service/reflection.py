"""The standard reflection service."""

from __future__ import annotations

from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection, reflection_pb2

from tensorgen.wire.schema import SERVICE
from tensorgen_server.service.compression import tiny_request


def add_reflection(server: grpc.aio.Server) -> None:
    """Registers it by hand, since the generated handler would not inflate a request."""
    servicer: Any = reflection.aio.ReflectionServicer((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME))
    method = grpc.stream_stream_rpc_method_handler(
        servicer.ServerReflectionInfo,
        lambda raw: reflection_pb2.ServerReflectionRequest.FromString(tiny_request(raw)),
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, {"ServerReflectionInfo": method})]
    )
