"""Runs the steps of concurrent calls: at first on the event loop, then in time slices on a worker for each device.

An executor would wake the event loop after every time slice, which costs a large stream a tenth of its time. These
workers wake it only when it is waiting.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable

from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.limits import RETRY_AFTER, exceeded
from tensorgen_server.engine.task import Work
from tensorgen_server.interface import Device

INLINE_SECONDS = 0.005
"""How long a new call may work on the event loop before it must queue for time slices."""


class DeviceWorker:
    """A thread that runs time slices in the order they were asked for. A call asks for one at a time."""

    slice_seconds = 0.002

    def __init__(self, name: str) -> None:
        self.name = name
        self._queue: queue.SimpleQueue[Runner | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=f"tensorgen-worker-{name}", daemon=True)
        self._thread.start()

    @property
    def depth(self) -> int:
        """The number of calls that wait for a time slice."""
        return self._queue.qsize()

    def put(self, runner: Runner) -> None:
        """Asks for a time slice."""
        self._queue.put(runner)

    def _work(self) -> None:
        while (runner := self._queue.get()) is not None:
            runner.run_slice(self.slice_seconds)
            del runner  # otherwise its last message stays in memory until the next call

    def close(self) -> None:
        """Ends the thread, unless the device has hung."""
        self._queue.put(None)
        self._thread.join(5)


class Planner:
    """Runs one time slice for each iteration of the event loop.

    Planning is pure Python. On a thread it would gain no speed, and would keep the loop waiting for the GIL.
    """

    name = "planner"
    slice_seconds = 0.001

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue: collections.deque[Runner] = collections.deque()
        self._is_busy = False

    @property
    def depth(self) -> int:
        """The number of calls that wait for a time slice."""
        return len(self._queue)

    def put(self, runner: Runner) -> None:
        """Asks for a time slice, from any thread."""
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
            self._queue.popleft().run_slice(self.slice_seconds)

    def close(self) -> None:
        """Does nothing, since the planner has no thread."""


class Workers:
    """The planner, and a worker for each device."""

    def __init__(self, engine: Engine) -> None:
        self.host = engine.host
        self._max_streams = engine.limits.streams.limit
        self.loop = asyncio.get_running_loop()
        self._planner = Planner(self.loop)
        self._by_device = {device.name: DeviceWorker(device.name) for device in engine.registry.loaded()}
        self.all: list[Planner | DeviceWorker] = [self._planner, *self._by_device.values()]

    def of(self, device: Device | None) -> Planner | DeviceWorker:
        """Returns the worker for a step."""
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
    """Runs one call's work in pieces: its planning, and then the fill of each chunk.

    Workers call `run_slice`. The event loop calls every other method.
    """

    _work: Work | None = None  # set while a piece is with the workers
    _device: Device | None = None
    _has_queued = False  # until then, each piece is done when `start` returns
    _is_running = False
    _error: BaseException | None = None
    _waiter: asyncio.Future[None] | None = None
    _after_stop: Callable[[], None] | None = None

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._inline_until = time.monotonic() + INLINE_SECONDS

    def start(self, work: Work, is_small: bool = False) -> None:
        """Begins a piece. In a call's first milliseconds, planning and small fills on the host run inline."""
        inline = self._workers.host if is_small else None
        for device in work:
            if (device is not None and device is not inline) or time.monotonic() > self._inline_until:
                if not self._has_queued:
                    self._workers.check_room(device)
                    self._lock = threading.Lock()
                self._work = work
                self._device = device
                self._has_queued = True
                self._workers.of(device).put(self)
                return

    async def finish(self) -> None:
        """Waits for the piece, and raises what it raised."""
        if not self._has_queued:
            return
        with self._lock:
            waiter = self._waiter = None if self._work is None else self._workers.loop.create_future()
        if waiter is not None:
            await waiter
        error, self._error = self._error, None
        if error is not None:
            raise error

    def run_slice(self, seconds: float) -> None:
        """Takes steps until the time is up, the next belongs to another worker, or the piece is done."""
        with self._lock:
            work = self._work
            self._is_running = self._work is not None
        if work is None:
            return
        here = self._device
        deadline = time.monotonic() + seconds
        has_more = False
        try:
            for self._device in work:
                if has_more := self._device is not here or time.monotonic() > deadline:
                    break
        except BaseException as error:
            self._error = error
        with self._lock:
            self._is_running = False
            waiter = self._waiter
            after_stop = self._after_stop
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
        """Cancels the work, and calls `then`: at once, or after the time slice that is running."""
        if self._has_queued:
            with self._lock:
                self._work = self._error = None
                self._after_stop = then if self._is_running else None
                if self._is_running:
                    return
        then()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
