"""One thread for each device, which calls share step by step.

An executor and asyncio's futures would do, but waking the event loop for every step costs a tenth of a large
stream's time. Here it is woken only when it is waiting.
"""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable

from tensorgen_server.workers.limits import RETRY_AFTER, exceeded
from tensorgen_server.workers.production import Production


class Worker:
    """Runs steps in the order they came. A call queues one step at a time, so calls take turns."""

    def __init__(self, name: str, max_streams: int) -> None:
        self._name, self._max_streams = name, max_streams
        self._queue: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=f"tensorgen-worker-{name}", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        """Steps that are waiting."""
        return self._queue.qsize()

    def check_room(self) -> None:
        """Bounds the queue, in which the steps of cancelled calls would pile up if the device hung."""
        if self.depth >= 2 * self._max_streams:
            raise exceeded("max_streams", self._max_streams, f"the queue of {self._name} is full", RETRY_AFTER)

    def put(self, turn: Turn) -> None:
        """Queues a call's next step."""
        self._queue.put(turn)

    def _work(self) -> None:
        while (turn := self._queue.get()) is not None:
            turn.take_step()
            del turn  # or its last message would live until the next call

    def close(self) -> None:
        """Ends the thread, unless the device has hung."""
        self._queue.put(None)
        self._thread.join(5)


class Turn:
    """One call's dealings with the workers: one errand at a time, and the production that they work on."""

    def __init__(self) -> None:
        self.production: Production | None = None
        self._lock = threading.Lock()
        self._step: Callable[[], Worker | None] | None = None  # set while an errand is unfinished
        self._is_running = False
        self._error: BaseException | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._after_end: Callable[[], None] | None = None

    def start(self, worker: Worker, step: Callable[[], Worker | None]) -> None:
        """Starts an errand. Its step returns the worker on which to be run again, or None when it is done."""
        self._step = step
        worker.put(self)

    async def finish(self) -> None:
        """Waits for the errand, if there is one, and raises what it raised."""
        with self._lock:
            waiter = self._waiter = None if self._step is None else asyncio.get_running_loop().create_future()
        if waiter is not None:
            await waiter
        error, self._error = self._error, None
        if error is not None:
            raise error

    def take_step(self) -> None:
        """For the worker's thread."""
        with self._lock:
            step, self._is_running = self._step, self._step is not None
        if step is None:
            return
        try:
            following = step()
        except BaseException as error:
            following, self._error = None, error
        with self._lock:
            self._is_running, waiter, after_end = False, self._waiter, self._after_end
            if following is None:
                self._step = None
        if after_end is not None:
            self.end(after_end)
        elif following is not None:
            following.put(self)
        elif waiter is not None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)

    def end(self, then: Callable[[], None]) -> None:
        """Drops the errand. Closes the production and calls `then`, at once or after the step that is running."""
        with self._lock:
            self._step = self._error = None
            if self._is_running:
                self._after_end = then
                return
        production, self.production = self.production, None
        try:
            if production is not None:
                production.close()
        finally:
            then()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
