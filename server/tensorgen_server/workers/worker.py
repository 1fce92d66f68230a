"""One thread for each device, which calls share step by step."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tensorgen_server.workers.production import Production

_T = TypeVar("_T")


class Worker:
    """Runs steps in the order they came. A call queues one step at a time, so calls take turns."""

    def __init__(self, name: str, capacity: int) -> None:
        self.depth = 0
        """Steps that are waiting or running."""
        self._thread = ThreadPoolExecutor(1, f"tensorgen-worker-{name}")
        self._room = asyncio.Semaphore(capacity)

    async def run(self, turn: Turn, step: Callable[..., _T], *arguments: Any) -> _T:
        """The step's result. If the caller is cancelled, a step that has not started never does."""
        async with self._room:
            self.depth += 1
            try:
                turn.last = self._thread.submit(step, *arguments)
                result: _T = await asyncio.wrap_future(turn.last)
                return result
            finally:
                self.depth -= 1

    def close(self) -> None:
        """Ends the thread after its present step."""
        self._thread.shutdown(cancel_futures=True)


class Turn:
    """What one call has with the workers: its latest step, and the production that its steps work on."""

    last: Future[Any] | None = None
    production: Production | None = None

    def end(self, then: Callable[[], None]) -> None:
        """Closes the production and calls `then`, as soon as no step of the call is running or ever will."""
        last, self.last = self.last, None
        if last is not None and not last.cancel():
            last.add_done_callback(lambda _: self.end(then))
            return
        try:
            if self.production is not None:
                self.production.close()
        finally:
            then()
