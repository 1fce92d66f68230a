"""The standard health service, with an entry for each device."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Any

from grpc_health.v1 import health, health_pb2

from tensorgen.wire.schema import SERVICE
from tensorgen_server.backends.registry import Registry

DEVICE_SERVICE = "tensorgen.device.{}"
"""The name under which health reports on one device."""

_SERVING, _NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


class Health:
    """A device is serving while no process of the server has found it failed."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.servicer = health.aio.HealthServicer()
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
            await self.servicer.set(name, status)

    async def stop(self) -> None:
        """Says NOT_SERVING for good."""
        self._registry.on_change = lambda: None
        await self.servicer.enter_graceful_shutdown()
