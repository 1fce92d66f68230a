"""Receives a call's request, and decides what becomes of one that the gate finds late."""

from __future__ import annotations

from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument, Unavailable
from tensorgen_server.engine.admission import Limits
from tensorgen_server.service.calls import Call
from tensorgen_server.service.compression import tiny_request
from tensorgen_server.service.copier import Copier
from tensorgen_server.service.gate import Gate
from tensorgen_server.service.heap import Heap
from tensorgen_server.service.requests import largest_request
from tensorgen_server.service.stalls import Stalls
from tensorgen_server.settings import Settings


def no_request() -> InvalidArgument:
    """The error for a call that ends its side without a message."""
    return InvalidArgument.about("request", None, "one message")


class Requests:
    """Receives for methods whose late requests count against --max-memory."""

    def __init__(self, settings: Settings, limits: Limits, heap: Heap, copier: Copier) -> None:
        self._limits, self.stalls = limits, Stalls(settings, limits)
        self._largest = largest_request(limits)
        most = ceil_div(settings.max_streams, limits.processes)
        self._gate = Gate(most, self._admit_late, limits, heap, copier, self._largest)
        self.receive = self._gate.receive
        """The call's next message, if any. If that was late the call is left with a watch, even by an error."""

    def _admit_late(self, call: Call) -> bool:
        if self._gate.is_crowded:  # the next will go on arriving, not yet admitted, while gRPC copies this one
            memory = self._limits.memory
            memory.check(min(self._largest + self._limits.settings.max_request_bytes, memory.most))
        watch = self.stalls.watch(call)
        watch.reservation.hold_request(self._largest)
        watch.begin_wait()
        return True


class TinyRequests:
    """Receives for methods that count against no limit, and whose requests are a few bytes."""

    def __init__(self, limits: Limits, heap: Heap, copier: Copier) -> None:
        self._gate = Gate(1, self._check_alone, limits, heap, copier)

    async def receive(self, call: Call) -> bytes:
        """The call's request. A late one may take its time, until another is waiting."""
        raw = await self._gate.receive(call)
        if raw is None:
            raise no_request()
        return tiny_request(raw)

    def _check_alone(self, _: Call) -> bool:
        if self._gate.places.queue:
            raise Unavailable("the request was slow to arrive, and others were waiting")
        return False
