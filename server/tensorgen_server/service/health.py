"""The standard health service, with an entry for each device."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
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


class Health:
    """A device is serving while no process of the server has found it failed."""

    def __init__(self, registry: Registry, requests: TinyRequests) -> None:
        self._registry, self._requests = registry, requests
        self._servicer = health.aio.HealthServicer()
        self._statuses: dict[str, Any] = {}
        self._failed_elsewhere: Collection[str] = ()

    async def start(self) -> None:
        """Says SERVING, and follows the devices from now on."""
        loop = asyncio.get_running_loop()
        self._registry.on_change = lambda: asyncio.run_coroutine_threadsafe(self.update(), loop)
        await self.update()

    async def update(self, failed_elsewhere: Collection[str] | None = None) -> None:
        """Tells watchers of what has changed."""
        if failed_elsewhere is not None:
            self._failed_elsewhere = failed_elsewhere
        failed = {*self._registry.failed(), *self._failed_elsewhere}
        statuses = {"": _SERVING, SERVICE: _SERVING} | {
            DEVICE_SERVICE.format(device.name): _NOT_SERVING if device.name in failed else _SERVING
            for device in self._registry.loaded()
        }
        changes, self._statuses = statuses.items() - self._statuses.items(), statuses
        for name, status in changes:
            await self._servicer.set(name, status)

    async def stop(self) -> None:
        """Says NOT_SERVING for good."""
        self._registry.on_change = lambda: None
        await self._servicer.enter_graceful_shutdown()

    def handler(self) -> grpc.GenericRpcHandler:
        """Made by hand, since the generated one would read a request of any size."""
        check, watch = self._reading(self._servicer.Check), self._reading(self._servicer.Watch)
        serialise = health_pb2.HealthCheckResponse.SerializeToString
        methods: dict[str, Any] = {
            "Check": grpc.stream_unary_rpc_method_handler(check, response_serializer=serialise),
            "Watch": grpc.stream_stream_rpc_method_handler(watch, response_serializer=serialise),
        }
        return grpc.method_handlers_generic_handler(health.SERVICE_NAME, methods)

    def _reading(self, method: Callable[[Any, Any], Awaitable[Any]]) -> Callable[..., Any]:
        async def serve(call: Call) -> Any:
            request = health_pb2.HealthCheckRequest.FromString(await self._requests.receive(call))
            return await method(request, call.context)

        return unrecorded(method.__name__, serve)
