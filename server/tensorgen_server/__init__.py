"""The tensorgen server. A program can embed it as a `LocalClient` or as a `Server`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tensorgen_server.interrupts import deferred_interrupt

if TYPE_CHECKING:
    from tensorgen_server.engine.local import LocalClient
    from tensorgen_server.service.server import Server

__all__ = ["LocalClient", "Server"]

_MODULES = {"LocalClient": "engine.local", "Server": "service.server"}


def __getattr__(name: str) -> Any:
    # Import on first use, since Numba is slow to load and `tensorgen --help` does not need it.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with deferred_interrupt():  # a half-imported Numba cannot be imported again
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
