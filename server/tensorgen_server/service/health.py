"""The standard health service, with an entry for each device."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2

from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.wire.schema import SERVICE
from tensorgen_server.backends.registry import Registry
from tensorgen_server.service.calls import Call
from tensorgen_server.service.receiving import TinyRequests

DEVICE_SERVICE = "tensorgen.device.{}"
"""The name under which health reports on one device."""

_SERVING, _NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


async def add_health(server: grpc.aio.Server, registry: Registry) -> health.aio.HealthServicer:
    """Registers it by hand, since the generated handlers would read a request of any size."""
    servicer, loop, requests = health.aio.HealthServicer(), asyncio.get_running_loop(), TinyRequests()
    for name in ("", SERVICE, *(DEVICE_SERVICE.format(device.name) for device in registry.healthy())):
        await servicer.set(name, _SERVING)

    def report_failure(device: str) -> None:
        asyncio.run_coroutine_threadsafe(servicer.set(DEVICE_SERVICE.format(device), _NOT_SERVING), loop)

    def reading(method: Callable[[Any, Any], Awaitable[Any]]) -> Callable[..., Any]:
        async def handle(_: object, context: Any) -> Any:
            call = Call(method.__name__, "health", context)
            try:
                request = health_pb2.HealthCheckRequest.FromString(await requests.receive(call))
            except DecodeError:
                aborting = call.fail(InvalidArgument.about("request", None, "a serialised HealthCheckRequest"))
            except TensorgenError as error:
                aborting = call.fail(error.with_traceback(None))
            else:
                return await method(request, context)
            return await aborting

        return handle

    registry.on_failure = report_failure
    serialise = health_pb2.HealthCheckResponse.SerializeToString
    methods: dict[str, Any] = {
        "Check": grpc.stream_unary_rpc_method_handler(reading(servicer.Check), response_serializer=serialise),
        "Watch": grpc.stream_stream_rpc_method_handler(reading(servicer.Watch), response_serializer=serialise),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(health.SERVICE_NAME, methods)])
    return servicer
