"""The standard health service, with an entry for each device."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2

from tensorgen.wire.schema import SERVICE
from tensorgen_server.backends.registry import Registry
from tensorgen_server.service.calls import Call, unrecorded
from tensorgen_server.service.receiving import TinyRequests

DEVICE_SERVICE = "tensorgen.device.{}"
"""The name under which health reports on one device."""

_SERVING, _NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


async def add_health(server: grpc.aio.Server, registry: Registry, requests: TinyRequests) -> health.aio.HealthServicer:
    """Registers it by hand, since the generated handlers would read a request of any size."""
    servicer, loop = health.aio.HealthServicer(), asyncio.get_running_loop()
    for name in ("", SERVICE, *(DEVICE_SERVICE.format(device.name) for device in registry.healthy())):
        await servicer.set(name, _SERVING)

    def report_failure(device: str) -> None:
        asyncio.run_coroutine_threadsafe(servicer.set(DEVICE_SERVICE.format(device), _NOT_SERVING), loop)

    def reading(method: Callable[[Any, Any], Awaitable[Any]]) -> Callable[..., Any]:
        async def serve(call: Call) -> Any:
            return await method(health_pb2.HealthCheckRequest.FromString(await requests.receive(call)), call.context)

        return unrecorded(method.__name__, serve)

    registry.on_failure = report_failure
    serialise = health_pb2.HealthCheckResponse.SerializeToString
    methods: dict[str, Any] = {
        "Check": grpc.stream_unary_rpc_method_handler(reading(servicer.Check), response_serializer=serialise),
        "Watch": grpc.stream_stream_rpc_method_handler(reading(servicer.Watch), response_serializer=serialise),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(health.SERVICE_NAME, methods)])
    return servicer
