"""The server of tensorgen, and the two ways to embed it: `LocalClient` and `Server`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tensorgen_server.interrupts import deferred_interrupt

if TYPE_CHECKING:
    from tensorgen_server.engine.local import LocalClient
    from tensorgen_server.service.server import Server

__all__ = ["LocalClient", "Server"]

_HOMES = {"LocalClient": "engine.local", "Server": "service.server"}


def __getattr__(name: str) -> Any:
    # Imported on first use: Numba takes a while, and the command line's --help needs none of it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with deferred_interrupt():  # a half-imported Numba cannot be imported again
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
