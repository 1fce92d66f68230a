"""Keeps a forked child from waiting for a lock whose holder, another thread, is not there to release it."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """One that a child gets anew, for `with` blocks. `kind` may be `threading.RLock`."""

    def __init__(self, kind: Callable[[], Any] = threading.Lock) -> None:
        self._kind, self.current = kind, kind()
        """This process's own lock, which is quicker to enter."""
        _locks.add(self)

    def __enter__(self) -> None:
        self.current.acquire()

    def __exit__(self, *exc_info: object) -> None:
        self.current.release()


class cached_property(Generic[_T]):
    """That of `functools` without the lock that it has before Python 3.12, which all instances share."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def _renew() -> None:
    for lock in _locks:
        lock.current = lock._kind()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
