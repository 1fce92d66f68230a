"""Using gRPC in a process that was forked from one that had used it."""

from __future__ import annotations

import os
from typing import Any

from grpc._cython import cygrpc  # type: ignore[attr-defined]

from tensorgen.values.errors import Unavailable

inherited: list[Any] = []
"""Channels of the parent process. They are kept for ever, since closing one could touch the parent's connection."""

_first_user: int | None = None


def check_fork_support() -> None:
    """Raises where a call would hang. To be called before a channel is opened."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid() and not cygrpc.is_fork_support_enabled():
        raise Unavailable(
            "this process was forked from one that had used gRPC, and gRPC's fork support is off: set "
            "GRPC_ENABLE_FORK_SUPPORT=1 before grpc is imported, or start workers with 'spawn'"
        )
