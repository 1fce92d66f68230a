"""The state that all calls of one server, or of one LocalClient, share."""

from __future__ import annotations

from collections.abc import Iterable

from tensorgen.values.requests import DeviceInfo, Request
from tensorgen_server.backends.abilities import can_compute
from tensorgen_server.backends.registry import Registry
from tensorgen_server.engine.cache import SharedCache
from tensorgen_server.engine.ledger import Ledger
from tensorgen_server.engine.limits import Limits
from tensorgen_server.engine.shuffles import Shuffles
from tensorgen_server.interface import Device
from tensorgen_server.settings import Settings


class Engine:
    """Holds the devices, the limits and the caches. Each call runs on it as a `Task`."""

    def __init__(
        self,
        settings: Settings,
        devices: Iterable[Device] = (),
        ledger: Ledger | None = None,
        is_embedded: bool = False,
    ) -> None:
        self.limits = Limits(settings, ledger)
        self.cache = SharedCache(self.limits)
        self.shuffles = Shuffles(self.limits, self.cache, is_embedded)
        self.registry = Registry(settings.threads, settings.backends, devices, is_embedded)
        self.host = self.registry.host
        self._default = settings.device
        if is_embedded:  # Check the default without opening it: every call may fill an array on another GPU.
            self.registry.candidates(self._default)
        else:
            self.registry.find(self._default)

    def device_for(self, request: Request) -> Device:
        """Returns the device that the request asks for, or the host if that one has no kernel for it."""
        if (name := request.device or self._default) == self.host.name:
            return self.host
        asked = self.registry.find(name)
        return asked if asked is self.host or can_compute(asked, request) else self.host

    def describe(self) -> list[DeviceInfo]:
        """Lists every device, then every backend that has none."""
        return self.registry.describe(self._default)

    def close(self) -> None:
        """Releases the cache and the devices."""
        self.cache.clear()
        self.registry.close()
