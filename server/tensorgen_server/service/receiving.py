"""Receives a call's request, and decides what becomes of one that the gate finds late."""

from __future__ import annotations

from collections.abc import Awaitable

from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unavailable
from tensorgen_server.engine.admission import Limits, Reservation
from tensorgen_server.service.calls import Call
from tensorgen_server.service.compression import tiny_request
from tensorgen_server.service.copier import Copier
from tensorgen_server.service.gate import Gate
from tensorgen_server.service.heap import Heap
from tensorgen_server.service.requests import largest_request
from tensorgen_server.service.stalls import Stalls, Watch
from tensorgen_server.settings import Settings


def no_request() -> InvalidArgument:
    """The error for a call that ends its side without a message."""
    return InvalidArgument.about("request", None, "one message")


class Requests:
    """Receives for methods whose late requests count against --max-memory."""

    def __init__(self, settings: Settings, limits: Limits, heap: Heap, copier: Copier) -> None:
        self._limits, self._stalls = limits, Stalls(settings, limits)
        self._largest = largest_request(limits)
        self._gate = Gate(ceil_div(settings.max_streams, limits.processes), limits, heap, copier, self._largest)

    def watch(self, call: Call) -> Watch:
        """For a `with` block, which ends by giving back the watch's reservation."""
        return Watch(self._stalls, call, Reservation(self._limits))

    def receive(self, call: Call, watch: Watch) -> Awaitable[bytes | None]:
        """The call's next message, if any. The watch is left waiting if it was late."""
        return self._gate.receive(call, lambda: self._admit_late(watch))

    def _admit_late(self, watch: Watch) -> bool:
        if self._gate.is_crowded:  # the next will go on arriving, not yet admitted, while gRPC copies this one
            memory = self._limits.memory
            memory.check(min(self._largest + self._limits.settings.max_request_bytes, memory.most))
        watch.reservation.hold_request(self._largest)
        watch.begin_wait()
        return True


class TinyRequests:
    """Receives for methods that count against no limit, and whose requests are a few bytes."""

    def __init__(self, limits: Limits, heap: Heap, copier: Copier) -> None:
        self._gate = Gate(1, limits, heap, copier)

    async def receive(self, call: Call) -> bytes:
        """The call's request. A late one may take its time, until another is waiting."""
        raw = await self._gate.receive(call, self._check_alone)
        if raw is None:
            raise no_request()
        return tiny_request(raw)

    def _check_alone(self) -> bool:
        if self._gate.places.queue:
            raise Unavailable("the request was slow to arrive, and others were waiting")
        return False
