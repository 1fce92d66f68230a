"""Reads requests in bounded memory, although gRPC tells the size of a message only once it holds all of it.

Every method is registered as if its request were a stream, which is the same on the wire. gRPC then buffers at most a
flow-control window until we read.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc

_MAX_READS = 4

_TICK_SECONDS = 0.005
_LATE_TICKS = 4
"""A read is late after 20 ms. Counting ticks keeps a busy event loop from making a prompt request look late."""


@dataclass(eq=False)
class _Read:
    on_late: Callable[[], object]
    ticks: int = 0


class Receiver:
    """Limits how many requests are being read without reserved memory. The other calls wait to be read."""

    def __init__(self) -> None:
        self._reads: list[_Read] = []  # the oldest first
        self._waiting = asyncio.Lock()
        self._freed: asyncio.Future[None] | None = None

    async def read(self, context: Any, on_late: Callable[[], object]) -> bytes | None:
        """Returns a call's next message, or None if the client has sent its last or the call was aborted.

        `on_late` is called if the message is slow to arrive while another call waits to read. It must reserve memory
        for the largest request, or abort the call. Cancelling the read instead can leak its message inside grpcio.
        """
        if len(self._reads) >= _MAX_READS or self._waiting.locked():
            async with self._waiting:
                await self._make_room()
        read = _Read(on_late)
        self._reads.append(read)
        try:
            message = await context.read()
        except grpc.aio.BaseError:
            return None
        finally:
            if read in self._reads:
                self._reads.remove(read)
                if self._freed is not None and not self._freed.done():
                    self._freed.set_result(None)
        return message if isinstance(message, bytes) else None

    async def _make_room(self) -> None:
        while len(self._reads) >= _MAX_READS:
            if self._reads[0].ticks >= _LATE_TICKS:
                self._reads.pop(0).on_late()
                continue
            self._freed = asyncio.get_running_loop().create_future()
            await asyncio.wait([self._freed], timeout=_TICK_SECONDS)
            if not self._freed.done():
                for read in self._reads:
                    read.ticks += 1
