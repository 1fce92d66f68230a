"""Admits work against the limits, and keeps count of what is taken."""

from __future__ import annotations

import time
from collections.abc import Callable, Sized

from tensorgen.arrays.memory import memory_limit
from tensorgen.values.errors import ResourceExhausted
from tensorgen.values.locks import Lock
from tensorgen_server.engine.ledger import Account, Ledger
from tensorgen_server.settings import Settings, flag_of

RETRY_AFTER = 1.0

SLOT_REQUEST_BYTES = 2**20
"""A request that needs no more memory than this is covered by its call's slot."""


def exceeded(limit: str, most: float, problem: str, retry_after: float | None = None) -> ResourceExhausted:
    """The error that names a limit."""
    advice = "; try again shortly" if retry_after else ""
    return ResourceExhausted(
        f"{problem}: the limit is {flag_of(limit)}={most}{advice}", field=limit, retry_after=retry_after
    )


class Budget:
    """A quantity that calls take a share of and give back, in all the processes of a server."""

    def __init__(self, limit: str, most: int, unit: str, account: Account) -> None:
        self.most = most
        self.make_room: Callable[[], bool] = lambda: False
        """Called when the budget is short, for as long as it says that it has freed some."""
        self._limit, self._unit = limit, unit
        self._shares, self._process, self._wanted = account
        self._lock = Lock()

    @property
    def taken(self) -> int:
        """By all calls."""
        return sum(self._shares)

    def check(self, amount: int, own: int = 0) -> None:
        """Raises unless a call that has `own` can have `amount` more, with a hint if waiting would help."""
        if own + amount > self.most:
            raise exceeded(self._limit, self.most, f"the call needs {own + amount:,} {self._unit}")
        while self.taken + amount > self.most:
            if not self.make_room():
                self._wanted[0], self._wanted[1] = amount, time.monotonic_ns()
                problem = f"{self.taken - own:,} {self._unit} are taken and the call needs {own + amount:,}"
                raise exceeded(self._limit, self.most, problem, RETRY_AFTER)

    def take(self, amount: int, own: int = 0) -> None:
        """Reserves a share at once, or raises as `check` does."""
        while True:
            with self._lock.current:
                if fits := self.taken + amount <= self.most:
                    self._shares[self._process] += amount
            if fits:
                if self.taken <= self.most:  # unless another process took the same room
                    return
                self.adjust(-amount)
            self.check(amount, own)

    def adjust(self, change: int) -> None:
        """Gives a share back, or counts what is already in use."""
        with self._lock.current:
            self._shares[self._process] += change

    def relieve(self, least: int) -> None:
        """Makes room for `least`, or for a call that has just been refused."""
        amount, when = self._wanted
        amount = max(amount if time.monotonic_ns() < when + RETRY_AFTER * 1e9 else 0, least)
        while self.taken + amount > self.most and self.make_room():
            pass


class Limits:
    """The limits of one server or LocalClient."""

    def __init__(self, settings: Settings, ledger: Ledger | None = None) -> None:
        self.settings, self.processes = settings, ledger.processes if ledger else 1
        streams, memory = ledger.accounts() if ledger else (Account.alone(), Account.alone())
        most = settings.max_memory or memory_limit() // 2
        self.streams = Budget("max_streams", settings.max_streams, "streams", streams)
        self.memory = Budget("max_memory", most, "bytes of working memory", memory)
        self.after_taking_memory: list[Callable[[int], None]] = []
        """Each is told the amount."""

    def follow_others(self) -> None:
        """Does for the server's other processes, which cannot reach our calls and caches, what is done for our own."""
        self.streams.relieve(1)
        self.memory.relieve(0)
        for follow in self.after_taking_memory:
            follow(self.memory.taken)

    def check(self, limit: str, amount: int, problem: str) -> None:
        """Refuses an amount above the setting of that name. `problem` has a place for the amount."""
        most = getattr(self.settings, limit)
        if amount > most:
            raise exceeded(limit, most, problem.format(amount))


class Reservation:
    """What one call has been admitted for. It asks before it takes, and `close` gives all back."""

    has_slot = False
    memory = _for_request = _for_cursor = 0
    shared = 0
    """The memory of a shuffle that it uses beside other calls, which is taken once for them all."""
    sharers: Sized = ()

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    @property
    def freed_by_ending(self) -> int:
        """The memory that would come back if the call ended now."""
        return self.memory + self.shared * (len(self.sharers) == 1)

    def take_slot(self) -> None:
        """One of --max-streams."""
        self.limits.streams.take(1)
        self.has_slot = True

    def hold_request(self, nbytes: int) -> None:
        """Sets the memory for the request, in whatever forms it has at present."""
        nbytes = nbytes if nbytes > SLOT_REQUEST_BYTES else 0
        if nbytes != self._for_request:
            self._change(nbytes - self._for_request)
            self._for_request = nbytes

    def hold_cursor(self, nbytes: int) -> None:
        """Makes room for a cursor and its tables. A call fills one at a time, so it needs the largest's memory."""
        if nbytes > self._for_cursor:
            self._change(nbytes - self._for_cursor)
            self._for_cursor = nbytes

    def _change(self, change: int) -> None:
        if change > 0:
            self.limits.memory.take(change, own=self.memory)
            for follow in self.limits.after_taking_memory:
                follow(change)
        else:
            self.limits.memory.adjust(change)
        self.memory += change

    def close(self) -> None:
        """Gives back the memory and the slot."""
        if self.memory:
            self._change(-self.memory)
            self._for_request = self._for_cursor = 0
        if self.has_slot:
            self.has_slot = False
            self.limits.streams.adjust(-1)
