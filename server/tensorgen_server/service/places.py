"""A semaphore whose queue can be served from either end, and cut short."""

from __future__ import annotations

import asyncio
import collections

from tensorgen.values.errors import Unavailable


class Places:
    """Places for requests to arrive in."""

    def __init__(self, count: int, newest_first: bool = False) -> None:
        self._free, self._newest_first = count, newest_first
        self.queue: collections.OrderedDict[asyncio.Future[bool], None] = collections.OrderedDict()

    async def take(self) -> None:
        """Waits for a place."""
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self.queue[turn] = None
        try:
            if not await turn:
                raise Unavailable("too many requests are waiting to be read")
        except asyncio.CancelledError:
            self.queue.pop(turn, None)
            if not turn.cancelled() and turn.result():
                self.give_back()
            raise

    def give_back(self) -> None:
        """Hands a place to the next in the queue."""
        while self.queue:
            turn, _ = self.queue.popitem(last=self._newest_first)
            if not turn.cancelled():
                turn.set_result(True)
                return
        self._free += 1

    def cut(self, longest: int) -> None:
        """Refuses those in the queue that would be served last."""
        while len(self.queue) > longest:
            turn, _ = self.queue.popitem(last=not self._newest_first)
            if not turn.cancelled():
                turn.set_result(False)
