"""Has grpcio copy a large request on a thread, and not on the event loop.

A read waits until gRPC has the whole message. It then copies it twice, into pieces and from those into one, which for
32 MB of new pages can take a quarter of a second. That part needs no event loop, and the second copy no GIL.
"""

from __future__ import annotations

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any

import grpc

from tensorgen.api.background import Helpers
from tensorgen_server.service.heap import LARGE_BYTES, Heap


class Copier:
    """Reads messages, and copies the large ones one at a time."""

    def __init__(self, heap: Heap) -> None:
        self.turn = asyncio.Lock()
        """Held for each large copy. Whoever else holds it keeps them waiting."""
        self._heap, self._thread = heap, Helpers(1, "tensorgen-copier")

    @types.coroutine
    def read(self, context: Any, may_be_large: Callable[[], bool]) -> Generator[Any, None, bytes | None]:
        """A call's next message: None at its end, or once it is aborted. `may_be_large` is asked on its arrival."""
        reading = context.read()
        outcome = _resume(reading)
        while isinstance(outcome, asyncio.Future):
            try:  # noqa: SIM105  (every call comes this way)
                yield outcome
            except grpc.aio.BaseError:  # which the read is about to find in its future
                pass
            outcome = (yield from self._copy_aside(reading).__await__()) if may_be_large() else self._copy(reading)
        return outcome if isinstance(outcome, bytes) else None

    def _copy(self, reading: Coroutine[Any, None, object]) -> object:
        outcome = _resume(reading)
        if isinstance(outcome, bytes) and len(outcome) > LARGE_BYTES:
            self._heap.expect_freed(len(outcome))
        return outcome

    async def _copy_aside(self, reading: Coroutine[Any, None, object]) -> object:
        copying = asyncio.ensure_future(self._copy_in_turn(reading))
        try:
            return await asyncio.shield(copying)
        except asyncio.CancelledError:
            await copying  # or the call would give back memory that is in use
            raise

    async def _copy_in_turn(self, reading: Coroutine[Any, None, object]) -> object:
        copied: Future[object] = Future()

        def copy() -> None:
            if copied.set_running_or_notify_cancel():
                try:
                    copied.set_result(self._copy(reading))
                except BaseException as error:
                    copied.set_exception(error)

        async with self.turn:
            self._thread.submit(copy)
            return await asyncio.wrap_future(copied)

    def close(self) -> None:
        """Ends the thread."""
        self._thread.close()


def _resume(reading: Coroutine[Any, None, object]) -> object:
    """The future that a read waits for next, or its result."""
    try:
        return reading.send(None)
    except StopIteration as end:
        return end.value
    except grpc.aio.AbortError:
        return None
