"""Combines concurrent small calls into one Batch. This module does no I/O.

A call is sent at once if few others are in flight. Otherwise it waits until one of those ends. The oldest waiting call
then sends a batch for all that are waiting. If a batch fails, each of its calls is sent again separately, so that it
gets its own error, retries and deadline.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from tensorgen.remote.transfer import Transfer, list_bytes
from tensorgen.values.requests import Request, padded

PATIENCE_SECONDS = 1.0
"""How long a call waits for others, which may be stuck on a frozen replica. It is then sent separately."""

_FLIGHTS_PER_TARGET = 2
_SHARED_CALLS = 32
"""More waiting calls than this are sent as two batches, so that the server and the client work in parallel."""
_MAX_CALLS = 256
_MAX_BATCH_BYTES = 2**20

_MAX_RESULT_BYTES = 2**16
_MAX_LIST_BYTES = 2**13
_MAX_FRAMEWORK_SIZE = 2**14


def can_coalesce(request: Request) -> bool:
    """Returns whether a call is sure to be quick, so that it cannot hold up the others in its batch."""
    recipe, _, device, state = request
    if state is not None or device not in ("", "cpu") or request.nbytes > _MAX_RESULT_BYTES:
        return False
    # A part of a framework's tensor can cost as much as the complete tensor.
    return (recipe.profile.is_native or recipe.size <= _MAX_FRAMEWORK_SIZE) and list_bytes(request) <= _MAX_LIST_BYTES


class Ticket:
    """Represents one call in a `Coalescer`."""

    data: memoryview | None = None
    """The call's result, once a batch has delivered it."""
    members: Sequence[Ticket] = ()
    """The other calls in the batch that this call sends."""

    def __init__(self, request: Request, wake: Callable[[], object]) -> None:
        self.request, self.wake = request, wake
        self.nbytes = request.nbytes


class SharedBatch:
    """The Batch call that one ticket sends for itself and its members."""

    def __init__(self, sender: Ticket) -> None:
        self._tickets = [sender, *sender.members]
        self.buffer = np.empty(sum([padded(ticket.nbytes) for ticket in self._tickets]), np.uint8)
        self.transfer = Transfer.of_batch([ticket.request for ticket in self._tickets], self.buffer.size)

    def deliver(self) -> memoryview:
        """Gives each member its part of the filled buffer to copy, and returns the sender's part."""
        view, start = self.buffer.data, 0
        for ticket in self._tickets:
            ticket.data = view[start : start + ticket.nbytes]
            start += padded(ticket.nbytes)
        return view[: self._tickets[0].nbytes]


class Coalescer:
    """Groups the small calls of one client, in one process and event loop.

    A caller first calls `join`, and waits to be woken if that returns True. If its ticket then has no data, it calls
    `gather` and sends the request. It must call `leave` once it has a response or has failed.
    """

    def __init__(self, targets: int) -> None:
        self._max_flights = _FLIGHTS_PER_TARGET * targets
        self._lock = threading.Lock()
        self._waiting: dict[Ticket, None] = {}  # the oldest first
        self._flights: dict[Ticket, float] = {}  # the senders, and when each was chosen
        self._gathering: Ticket | None = None  # the sender whose batch the waiting calls will join

    def join(self, ticket: Ticket) -> bool:
        """Adds a call, and returns whether it must wait to be woken."""
        with self._lock:
            self._waiting[ticket] = None
            self._choose_sender()
            return ticket not in self._flights

    def gather(self, ticket: Ticket) -> bool:
        """Adds the waiting calls to this ticket if it is the chosen sender. Returns whether it added any."""
        with self._lock:
            self._waiting.pop(ticket, None)
            if ticket is not self._gathering:
                return False
            members: list[Ticket] = []
            nbytes = 0
            count = len(self._waiting)
            if count > _SHARED_CALLS and len(self._flights) < self._max_flights:
                count //= 2
            for member in itertools.islice(self._waiting, min(count, _MAX_CALLS)):
                nbytes += member.nbytes
                if nbytes > _MAX_BATCH_BYTES:
                    break
                members.append(member)
            ticket.members, self._gathering = members, None
            for member in members:
                del self._waiting[member]
            self._choose_sender()
            return bool(members)

    def leave(self, ticket: Ticket) -> None:
        """Removes a call, wakes its members, and lets the next call be sent. It may be called more than once."""
        with self._lock:
            self._waiting.pop(ticket, None)
            self._flights.pop(ticket, None)
            members, ticket.members = ticket.members, ()
            for member in members:
                member.wake()
            self._choose_sender()

    def _choose_sender(self) -> None:
        if not self._waiting:
            return
        now = time.monotonic()
        for sender, since in list(self._flights.items()):
            if now > since + PATIENCE_SECONDS:
                del self._flights[sender]
        if len(self._flights) < self._max_flights and self._gathering not in self._flights:
            ticket = self._gathering = next(iter(self._waiting))
            del self._waiting[ticket]
            self._flights[ticket] = now
            ticket.wake()
