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

    def take_free(self) -> bool:
        """Takes a place if there is no need to wait."""
        is_free = self._free > 0
        self._free -= is_free
        return is_free

    async def take(self) -> None:
        """Waits for a place."""
        if self.take_free():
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
