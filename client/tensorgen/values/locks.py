"""Locks that are safe across a fork. A child must not wait for a lock that a thread of its parent held."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """A lock that is replaced in a forked child. Use it as `with lock.current:`. `kind` may be `threading.RLock`.

    It has no `__enter__` or `__exit__` of its own: Ctrl-C can interrupt a Python method, and leave the lock held.
    """

    def __init__(self, kind: Callable[[], Any] = threading.Lock) -> None:
        self._kind = kind
        self.current = kind()
        """This process's own lock."""
        _locks.add(self)


class cached_property(Generic[_T]):
    """Replaces `functools.cached_property`, which before Python 3.12 has one lock for all instances."""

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
