"""Ends calls whose reader has stopped reading."""

from __future__ import annotations

import asyncio
from typing import Any

from tensorgen_server.workers.limits import exceeded


class StallWatch:
    """Turns a write that waits too long into an error. It keeps one timer for a call, not one for each message."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._writing_since: float | None = None
        self._has_stalled = False
        self._timer = self._loop.call_later(timeout, self._check) if timeout else None

    async def write(self, context: Any, message: bytes) -> None:
        """Sends a message."""
        self._writing_since = self._loop.time()
        await context.write(message)
        self._writing_since = None

    def _check(self) -> None:
        waited = 0 if self._writing_since is None else self._loop.time() - self._writing_since
        if waited < self._timeout:
            self._timer = self._loop.call_later(self._timeout - waited, self._check)
        elif self._task is not None:
            self._has_stalled = True
            self._task.cancel()

    def __enter__(self) -> StallWatch:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._has_stalled:
            raise exceeded("stall_timeout", self._timeout, "the reader left a message unread") from None
