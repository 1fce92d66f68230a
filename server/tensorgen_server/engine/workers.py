"""Where the steps of concurrent calls run: at first in line, and then in turns, on one worker for each device.

An executor and asyncio's futures would do, but waking the event loop for every turn costs a tenth of a large
stream's time. Here it is woken only when it is waiting.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable

from tensorgen_server.engine.admission import RETRY_AFTER, exceeded
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.task import Work
from tensorgen_server.interface import Device

INLINE_SECONDS = 0.005
"""How long a new call may work on the event loop before it must take turns."""


class DeviceWorker:
    """A thread that gives turns in the order they were asked for. A call asks for one at a time."""

    turn_seconds = 0.002

    def __init__(self, name: str) -> None:
        self.name = name
        self._queue: queue.SimpleQueue[Runner | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=f"tensorgen-worker-{name}", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        """Calls that are waiting for a turn."""
        return self._queue.qsize()

    def put(self, runner: Runner) -> None:
        """Asks for a turn."""
        self._queue.put(runner)

    def _work(self) -> None:
        while (runner := self._queue.get()) is not None:
            runner.take_turn(self.turn_seconds)
            del runner  # or its last message would live until the next call

    def close(self) -> None:
        """Ends the thread, unless the device has hung."""
        self._queue.put(None)
        self._thread.join(5)


class Planner:
    """Gives one turn for each round of the event loop.

    Planning is pure Python. On a thread it would gain no speed, and would keep the loop waiting for the GIL.
    """

    name = "planner"
    turn_seconds = 0.001

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue: collections.deque[Runner] = collections.deque()
        self._is_busy = False

    @property
    def depth(self) -> int:
        """Calls that are waiting for a turn."""
        return len(self._queue)

    def put(self, runner: Runner) -> None:
        """Asks for a turn, from any thread."""
        self._queue.append(runner)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if not self._is_busy:
            self._work()

    def _work(self) -> None:
        self._is_busy = bool(self._queue)
        if self._is_busy:
            self._loop.call_soon(self._work)
            self._queue.popleft().take_turn(self.turn_seconds)

    def close(self) -> None:
        """It has no thread."""


class Workers:
    """The planner, and a worker for each device."""

    def __init__(self, engine: Engine) -> None:
        self.host, self._max_streams = engine.host, engine.limits.streams.most
        self.loop = asyncio.get_running_loop()
        self._planner = Planner(self.loop)
        self._by_device = {device.name: DeviceWorker(device.name) for device in engine.registry.loaded()}
        self.all: list[Planner | DeviceWorker] = [self._planner, *self._by_device.values()]

    def of(self, device: Device | None) -> Planner | DeviceWorker:
        """The worker for a step."""
        return self._planner if device is None else self._by_device[device.name]

    def check_room(self, device: Device | None) -> None:
        """Bounds a queue, in which cancelled calls would pile up if the device hung."""
        worker = self.of(device)
        if worker.depth >= 2 * self._max_streams:
            raise exceeded("max_streams", self._max_streams, f"the queue of {worker.name} is full", RETRY_AFTER)

    def close(self) -> None:
        """Ends the threads."""
        for worker in self.all:
            worker.close()


class Runner:
    """Runs one call's work, a piece at a time. Workers call `take_turn`, and the event loop all the rest."""

    _work: Work | None = None  # set while a piece is with the workers
    _device: Device | None = None
    has_queued = False
    """Until it has, each piece is done when `start` returns."""
    _is_running = False
    _error: BaseException | None = None
    _waiter: asyncio.Future[None] | None = None
    _after_stop: Callable[[], None] | None = None

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._inline_until = time.monotonic() + INLINE_SECONDS

    def start(self, work: Work, is_small: bool = False) -> None:
        """Begins a piece. While the call has time in hand, planning and small fills on the host run right here."""
        inline = self._workers.host if is_small else None
        for device in work:
            if (device is not None and device is not inline) or time.monotonic() > self._inline_until:
                if not self.has_queued:
                    self._workers.check_room(device)
                    self._lock = threading.Lock()
                self._work, self._device, self.has_queued = work, device, True
                self._workers.of(device).put(self)
                return

    async def finish(self) -> None:
        """Waits for a piece, once the call has queued, and raises what it raised."""
        with self._lock:
            waiter = self._waiter = None if self._work is None else self._workers.loop.create_future()
        if waiter is not None:
            await waiter
        error, self._error = self._error, None
        if error is not None:
            raise error

    def take_turn(self, seconds: float) -> None:
        """Takes steps until the time is up, the next belongs to another worker, or the piece is done."""
        with self._lock:
            work, self._is_running = self._work, self._work is not None
        if work is None:
            return
        here, deadline, has_more = self._device, time.monotonic() + seconds, False
        try:
            for self._device in work:
                if has_more := self._device is not here or time.monotonic() > deadline:
                    break
        except BaseException as error:
            self._error = error
        with self._lock:
            self._is_running, waiter, after_stop = False, self._waiter, self._after_stop
            if not has_more:
                self._work = None
        if after_stop is not None:
            self.stop(after_stop)
        elif has_more:
            self._workers.of(self._device).put(self)
        elif waiter is not None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)

    def stop(self, then: Callable[[], None]) -> None:
        """Drops the work, and calls `then`: at once, or after the turn that is running."""
        if self.has_queued:
            with self._lock:
                self._work = self._error = None
                self._after_stop = then if self._is_running else None
                if self._is_running:
                    return
        then()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
