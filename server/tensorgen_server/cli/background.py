"""Overlaps work on a file with the generation of its next bytes."""

from __future__ import annotations

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType

from typing_extensions import Self

_DEPTH = 8


class Background:
    """Runs calls in order on another thread. A call's error is raised by a later `submit` or `wait`, or on leaving."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._pending: collections.deque[Future[object]] = collections.deque()

    def submit(self, function: Callable[..., object], *arguments: object) -> None:
        """Queues a call, and blocks while too many are pending."""
        self._pending.append(self._pool.submit(function, *arguments))
        self.wait(_DEPTH)

    def wait(self, left: int = 0) -> None:
        """Waits until at most `left` calls are pending."""
        while len(self._pending) > left:
            self._pending.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        try:
            if kind is None:
                self.wait()
        finally:
            self._pool.shutdown(cancel_futures=True)
