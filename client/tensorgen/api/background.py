"""Runs calls on background threads."""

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
    """A call that a background thread will make.

    It replaces `concurrent.futures.Future`, because Ctrl-C can leave a Future's lock held and so block the thread
    permanently.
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
        """Cancels the call unless it has started, and returns whether it did."""
        return self._claim() is not None

    def result(self) -> _T:
        """Waits for the call, and returns its result or raises its error. Call this at most once."""
        value: _T
        value, error = self._outcome.get()
        if error is not None:
            try:
                raise error
            finally:
                del error  # breaks the cycle through the traceback, which would keep the caller's arrays alive
        return value


class Helpers:
    """A thread pool that, unlike `ThreadPoolExecutor`, still accepts work after the main thread has ended.

    Some versions of Python cannot start a thread at that point. The caller then does the work itself.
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
        """Waits for the submitted calls, and ends the threads."""
        self._dismiss.detach()
        self._queue.put(None)  # on every close, since an earlier close may have been interrupted
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may call this on a pool thread
                thread.join()


def _work(calls: _Queue) -> None:
    while (call := calls.get()) is not None:
        call.run()
        del call  # otherwise its array would stay alive until the next call
    calls.put(None)
