"""Admits work against the limits, and keeps count of what is taken."""

from __future__ import annotations

import threading

from tensorgen.arrays.memory import memory_limit
from tensorgen.values.errors import ResourceExhausted
from tensorgen_server.settings import Settings, flag_of

RETRY_AFTER = 1.0


def exceeded(limit: str, most: float, problem: str, retry_after: float | None = None) -> ResourceExhausted:
    """The error that names a limit."""
    advice = "; try again shortly" if retry_after else ""
    return ResourceExhausted(
        f"{problem}: the limit is {flag_of(limit)}={most}{advice}", field=limit, retry_after=retry_after
    )


class Budget:
    """A quantity that calls take a share of and give back."""

    def __init__(self, limit: str, most: int, unit: str) -> None:
        self.most, self.taken = most, 0
        self._limit, self._unit = limit, unit
        self._lock = threading.Lock()

    @property
    def has_room(self) -> bool:
        """Whether any is left."""
        return self.taken < self.most

    def take(self, amount: int) -> None:
        """Reserves a share at once, or raises, with a hint if waiting would help."""
        if amount > self.most:
            raise exceeded(self._limit, self.most, f"the call needs {amount:,} {self._unit}")
        with self._lock:
            if self.taken + amount > self.most:
                problem = f"{self.taken:,} {self._unit} are taken and the call needs {amount:,}"
                raise exceeded(self._limit, self.most, problem, RETRY_AFTER)
            self.taken += amount

    def give_back(self, amount: int) -> None:
        """Returns a share."""
        with self._lock:
            self.taken -= amount


class Limits:
    """The limits of one server or LocalClient."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.streams = Budget("max_streams", settings.max_streams, "streams")
        self.memory = Budget("max_memory", settings.max_memory or memory_limit() // 2, "bytes of working memory")

    def check(self, limit: str, amount: int, problem: str) -> None:
        """Refuses an amount above the setting of that name. `problem` has a place for the amount."""
        most = getattr(self._settings, limit)
        if amount > most:
            raise exceeded(limit, most, problem.format(amount))
