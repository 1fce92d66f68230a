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

_SERVING = health_pb2.HealthCheckResponse.SERVING
_NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


class Health:
    """The health of the server and its devices. A device is SERVING unless it has failed in any process."""

    def __init__(self, registry: Registry, is_started: bool) -> None:
        self._registry = registry
        self._is_started = is_started  # false while other processes of the server are still starting
        self._is_stopped = False
        self.servicer = health.aio.HealthServicer()
        self._statuses: dict[str, Any] = {}
        self._failed_elsewhere: Collection[str] = ()

    def is_ready(self) -> bool:
        """Returns whether the server as a whole is SERVING."""
        return self._is_started and not self._is_stopped

    async def start(self) -> None:
        """Sets each status, and updates it whenever a device fails or recovers."""
        loop = asyncio.get_running_loop()
        self._registry.on_change = lambda: asyncio.run_coroutine_threadsafe(self.update(), loop)
        await self.update()

    async def follow_others(self, are_started: bool, failed: Collection[str]) -> None:
        """Records whether the server's other processes have started, and which devices have failed in them."""
        self._is_started = are_started
        self._failed_elsewhere = failed
        await self.update()

    async def update(self) -> None:
        """Recomputes the statuses, and publishes those that have changed."""
        failed = {*self._registry.failed(), *self._failed_elsewhere}
        statuses = dict.fromkeys(("", SERVICE), _SERVING if self._is_started else _NOT_SERVING) | {
            DEVICE_SERVICE.format(device.name): _NOT_SERVING if device.name in failed else _SERVING
            for device in self._registry.loaded()
        }
        changes = statuses.items() - self._statuses.items()
        self._statuses = statuses
        for name, status in changes:
            await self.servicer.set(name, status)

    async def stop(self) -> None:
        """Sets every status to NOT_SERVING permanently."""
        self._is_stopped = True
        self._registry.on_change = lambda: None
        await self.servicer.enter_graceful_shutdown()
