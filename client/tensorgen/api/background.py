"""Threads that work beside the caller's."""

from __future__ import annotations

import contextlib
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

_T = TypeVar("_T")
_Queue: TypeAlias = "queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]"


class Helpers:
    """A pool of threads. Unlike `ThreadPoolExecutor`, it still takes work once the main thread has ended.

    Where no thread can be started, as in some versions of Python at that point, the caller does the work itself.
    """

    def __init__(self, count: int, name: str) -> None:
        self._queue: _Queue = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        with contextlib.suppress(RuntimeError):
            for _ in range(count):
                thread = threading.Thread(target=_work, args=(self._queue,), name=name, daemon=True)
                thread.start()
                self._threads.append(thread)
        self._dismiss = weakref.finalize(self, self._queue.put, None)

    def submit(self, function: Callable[[], _T]) -> Future[_T]:
        """Starts a call."""
        future: Future[_T] = Future()
        if self._threads and self._dismiss.alive:
            self._queue.put((future, function))
        else:
            _call(future, function)
        return future

    def close(self) -> None:
        """Waits for what was submitted, and ends the threads."""
        if self._dismiss.alive:
            self._dismiss()
        for thread in self._threads:
            if thread is not threading.current_thread():  # where the garbage collector can call this
                thread.join()


def _work(calls: _Queue) -> None:
    while (call := calls.get()) is not None:
        _call(*call)
        del call  # or the array that it filled would live until the next
    calls.put(None)


def _call(future: Future[_T], function: Callable[[], _T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
