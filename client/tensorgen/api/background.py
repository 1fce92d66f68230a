"""Threads that work beside the caller's."""

from __future__ import annotations

import contextlib
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

_T = TypeVar("_T")
_Queue: TypeAlias = "queue.SimpleQueue[Pending[Any] | None]"


class Pending(Generic[_T]):
    """A call that a helper is to make.

    It stands in for `concurrent.futures.Future`, whose lock Ctrl-C can leave held, which stops the helper for good.
    """

    def __init__(self, function: Callable[[], _T]) -> None:
        self._unclaimed = [function]
        self._outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def _claim(self) -> Callable[[], _T] | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def run(self) -> None:
        """Makes the call, unless it was cancelled."""
        if (function := self._claim()) is not None:
            try:
                self._outcome.put((function(), None))
            except BaseException as error:
                self._outcome.put((None, error))

    def cancel(self) -> bool:
        """Returns whether the call was stopped before it began."""
        return self._claim() is not None

    def result(self) -> _T:
        """Waits for the call, and returns or raises what it did. Call this once at most."""
        value: _T
        value, error = self._outcome.get()
        if error is not None:
            try:
                raise error
            finally:
                del error  # or its traceback would keep this frame, and the caller's arrays, in a cycle
        return value


class Helpers:
    """A pool of threads. Unlike `ThreadPoolExecutor`, it still takes work once the main thread has ended.

    Where no thread can be started, as in some versions of Python at that point, the caller does the work itself.
    """

    def __init__(self, count: int, name: str) -> None:
        self._queue: _Queue = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._dismiss = weakref.finalize(self, self._queue.put, None)
        with contextlib.suppress(RuntimeError):
            for _ in range(count):
                thread = threading.Thread(target=_work, args=(self._queue,), name=name, daemon=True)
                thread.start()
                self._threads.append(thread)

    def submit(self, function: Callable[[], _T]) -> Pending[_T]:
        """Starts a call."""
        call = Pending(function)
        if self._threads and self._dismiss.alive:
            self._queue.put(call)
        else:
            call.run()
        return call

    def close(self) -> None:
        """Waits for what was submitted, and ends the threads."""
        self._dismiss.detach()
        self._queue.put(None)  # each time, since an earlier close may have been interrupted
        for thread in self._threads:
            if thread is not threading.current_thread():  # where the garbage collector can call this
                thread.join()


def _work(calls: _Queue) -> None:
    while (call := calls.get()) is not None:
        call.run()
        del call  # or the array that it filled would live until the next
    calls.put(None)
