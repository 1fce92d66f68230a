"""One thread for each device, which calls share step by step."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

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
    """One call's latest step, on whichever worker."""

    last: Future[Any] | None = None

    def afterwards(self, clean_up: Callable[[], None]) -> None:
        """Runs `clean_up` as soon as no step of the call is running, or ever will."""
        if self.last is None:
            clean_up()
        else:
            self.last.cancel()
            self.last.add_done_callback(lambda _: clean_up())
