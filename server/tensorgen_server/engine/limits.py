"""The limits of a server or a LocalClient, and what each call has reserved of them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sized

from tensorgen.arrays.memory import memory_limit
from tensorgen.values.errors import ResourceExhausted
from tensorgen.values.locks import Lock
from tensorgen_server.engine.ledger import Account, Ledger
from tensorgen_server.engine.shares import Shares
from tensorgen_server.settings import Settings, flag_of

RETRY_AFTER = 1.0
"""The retry hint of a busy server, in seconds."""

SLOT_REQUEST_BYTES = 2**20
"""A slot covers a request that needs up to this much memory. Only larger ones count against --max-memory."""

_SLOT_BYTES = 6 * 2**20
"""The total memory that a slot covers: a request of SLOT_REQUEST_BYTES, and the call's messages."""


def exceeded(setting: str, limit: float, problem: str, retry_after: float | None = None) -> ResourceExhausted:
    """Returns the error that names a limit."""
    advice = "; try again shortly" if retry_after else ""
    return ResourceExhausted(
        f"{problem}: the limit is {flag_of(setting)}={limit}{advice}", field=setting, retry_after=retry_after
    )


class Budget:
    """A quantity that calls reserve and release. All the processes of a server share it."""

    def __init__(self, setting: str, limit: int, unit: str, account: Account) -> None:
        self.limit = limit
        self.evict: Callable[[], bool] = lambda: False
        """Ends one call to make room, and returns whether it could."""
        self.on_take: Callable[[], None] = lambda: None
        """Called after each reservation."""
        self._setting = setting
        self._unit = unit
        self._shares, self._process, self._wanted = account
        self._lock = Lock()

    @property
    def taken(self) -> int:
        """The amount that all calls have reserved."""
        return sum(self._shares)

    def check(self, amount: int, own: int = 0) -> None:
        """Checks that a call which holds `own` can have `amount` more, and evicts others if it must.

        Raises:
            ResourceExhausted: There is no room. The error has `retry_after` if waiting would help.
        """
        if own + amount > self.limit:
            raise exceeded(self._setting, self.limit, f"the call needs {own + amount:,} {self._unit}")
        while self.taken + amount > self.limit:
            if not self.evict():
                self._wanted[0] = amount
                self._wanted[1] = time.monotonic_ns()
                problem = f"{self.taken - own:,} {self._unit} are taken and the call needs {own + amount:,}"
                raise exceeded(self._setting, self.limit, problem, RETRY_AFTER)

    def take(self, amount: int, own: int = 0) -> None:
        """Reserves an amount at once, or raises as `check` does."""
        while True:
            with self._lock.current:
                fits = self.taken + amount <= self.limit
                if fits:
                    self._shares[self._process] += amount
            if fits:
                if self.taken <= self.limit:  # false if another process reserved at the same time
                    return self.on_take()
                self.adjust(-amount)
            self.check(amount, own)

    def adjust(self, change: int) -> None:
        """Releases an amount, or counts one that is already in use."""
        with self._lock.current:
            self._shares[self._process] += change

    def serve_other_processes(self, min_free: int) -> None:
        """Evicts calls for other processes, until `min_free` is free and a recently refused call would fit."""
        amount, refused_at = self._wanted
        is_recent = time.monotonic_ns() < refused_at + RETRY_AFTER * 1e9
        wanted = max(amount if is_recent else 0, min_free)
        while self.taken + wanted > self.limit and self.evict():
            pass
        self.on_take()


class Limits:
    """The settings of one server or LocalClient, and its two budgets."""

    def __init__(self, settings: Settings, ledger: Ledger | None = None) -> None:
        self.settings = settings
        self.processes = ledger.processes if ledger else 1
        streams, memory = ledger.accounts() if ledger else (Account.alone(), Account.alone())
        max_memory = settings.max_memory or memory_limit() // 2
        self.streams = Budget("max_streams", settings.max_streams, "streams", streams)
        self.memory = Budget("max_memory", max_memory, "bytes of working memory", memory)
        self.shares = Shares(settings.max_streams, ledger)

    def check(self, setting: str, amount: int, problem: str) -> None:
        """Refuses an amount above the setting of that name. `problem` is a format string for the amount."""
        limit = getattr(self.settings, setting)
        if amount > limit:
            raise exceeded(setting, limit, problem.format(amount))

    def check_request_size(self, nbytes: int) -> None:
        """Refuses a request of over --max-request-bytes, given the size that is known so far."""
        self.check("max_request_bytes", nbytes, "the request has {:,} bytes or more")


class Reservation:
    """The slot and the memory of one call. A call reserves memory before it allocates, and `close` releases it all."""

    caller = 0
    """The caller's column in `Shares`."""
    has_slot = False
    memory = 0
    shared = 0
    """The memory of a shuffle that the call shares with others. It is reserved once for all of them."""
    sharers: Sized = ()
    _for_request = 0
    _for_cursor = 0

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    @property
    def freed_by_ending(self) -> int:
        """The memory that would be released if the call ended now."""
        return self.memory + (self.shared if len(self.sharers) == 1 else 0)

    def take_slot(self) -> None:
        """Reserves one of --max-streams. If none is free, a caller with less than its fair share gets an extra slot.

        No running stream is therefore ended for fairness. Other callers wait until the total is below the limit again.
        """
        try:
            self.limits.streams.take(1)
        except ResourceExhausted:
            if not (self.limits.shares.is_owed_a_slot(self.caller) and self._take_extra_slot()):
                raise
        self.has_slot = True
        self.limits.shares.adjust(self.caller, 1)

    def _take_extra_slot(self) -> bool:
        with contextlib.suppress(ResourceExhausted):
            self._change(_SLOT_BYTES)
            self.limits.streams.adjust(1)
            return True
        return False

    def hold_request(self, nbytes: int) -> None:
        """Changes the memory reserved for the request to `nbytes`, which covers all its current copies."""
        nbytes = nbytes if nbytes > SLOT_REQUEST_BYTES else 0
        if nbytes != self._for_request:
            self._change(nbytes - self._for_request)
            self._for_request = nbytes

    def hold_cursor(self, nbytes: int) -> None:
        """Reserves memory for a cursor and its tables. A call fills one at a time, so only the largest counts."""
        if nbytes > self._for_cursor:
            self._change(nbytes - self._for_cursor)
            self._for_cursor = nbytes

    def _change(self, change: int) -> None:
        if change > 0:
            self.limits.memory.take(change, own=self.memory)
        else:
            self.limits.memory.adjust(change)
        self.memory += change

    def close(self) -> None:
        """Releases the memory and the slot."""
        if self.memory:
            self._change(-self.memory)
            self._for_request = self._for_cursor = 0
        if self.has_slot:
            self.has_slot = False
            self.limits.shares.adjust(self.caller, -1)
            self.limits.streams.adjust(-1)
