"""Limits how many requests arrive at once, since gRPC tells the size of one only when it holds all of it.

So each method is registered as if its request were a stream, which looks the same on the wire: gRPC then holds no more
than a window until we read. A request that fits the window is whole at once. One that is still arriving after
some milliseconds is late: it may be the largest there is, and must be admitted as that or be refused. So must one
that announces itself as large, which spares both ends the trial.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from tensorgen.values.errors import TensorgenError
from tensorgen.wire.schema import ANNOUNCING_AGENT, LARGE_REQUEST
from tensorgen_server.cache import BoundedCache
from tensorgen_server.engine.admission import SLOT_REQUEST_BYTES, Limits
from tensorgen_server.service.calls import Call
from tensorgen_server.service.copier import Copier
from tensorgen_server.service.heap import LARGE_BYTES, Heap
from tensorgen_server.service.places import Places

_PATIENCE = 0.008
"""Seconds from the start of a call, which may have been spent waiting for a place."""

_ROUNDS, _ROUND_SECONDS = 4, 0.001
"""Rounds of the event loop that follow, so that a busy loop does not take a small request for a late one."""

_PEER_BYTES = 256

_CROWD = 64
"""So many windows should fit in a quarter of --max-memory, and in what the slots allow for requests."""

_BESIDE_LISTS = 2**12
"""So that a window holds a round number of indices together with their recipe."""


def window_bytes(limits: Limits) -> int:
    """How much of a request a caller may send unasked. Across a network, each further window takes a round trip."""
    memory = limits.memory.most
    for_crowd = min(memory // 4, limits.streams.most * SLOT_REQUEST_BYTES) // _CROWD
    return min(max(for_crowd, memory // 1024, 2**16), 2**23) + _BESIDE_LISTS


@dataclass(eq=False, slots=True)
class _Arrival:
    """A read that is under way, and has not been admitted."""

    call: Call
    places: Places
    has_turn: bool
    """The copier's."""
    rounds: int = 0
    """How often it has been found overdue."""

    def needs_copier(self) -> bool:
        """Whether it was late, and so may be large, and another may be being copied."""
        return self.rounds >= _ROUNDS and not self.has_turn


class Gate:
    """Lets only so many requests arrive at once that have not been admitted. The others wait, unread.

    While they could not all be admitted as late they arrive one by one, since gRPC's threads go on receiving whenever
    the loop is held up. For that reason the one also takes turns with the copier, beside which it would arrive whole.

    The newest goes first, so that a burst of large requests delays nobody who comes after it, and connections whose
    last request was prompt need not queue, nor new ones that would announce a large one. Each call in a queue can hold
    a window, so the queue is cut short whenever a late one is refused.
    """

    def __init__(
        self, most: int, admit: Callable[[Call], bool], limits: Limits, heap: Heap, copier: Copier, late_bytes: int = 0
    ) -> None:
        """While a request is late, `admit` is asked until it says yes, and so takes `late_bytes`, or raises."""
        self.places, self._one_place = Places(most), Places(1, newest_first=True)
        self._admit, self._memory, self._late_bytes = admit, limits.memory, late_bytes
        self._was_prompt: BoundedCache[bool] = BoundedCache(4096 * _PEER_BYTES)
        self._heap, self._copier, self._loop = heap, copier, asyncio.get_running_loop()
        self._arrivals: set[_Arrival] = set()
        self._has_timer = False  # one for all, since a timer of its own costs a small call a twentieth
        self._longest_queue = max(
            limits.streams.most // limits.processes * SLOT_REQUEST_BYTES // window_bytes(limits), 1
        )

    @property
    def is_crowded(self) -> bool:
        """Whether requests of unknown size are waiting to arrive one by one."""
        return bool(self._one_place.queue)

    async def receive(self, call: Call) -> bytes | None:
        """The call's next message, if any."""
        peer = call.context.peer() if self._is_short() else None
        if peer and call.given(LARGE_REQUEST) and self._admit(call):
            raw = await self._copier.read(call.context, may_be_large=lambda: True)
        else:
            places = self.places
            if peer or not places.take_free():
                peer = peer or call.context.peer()
                places = await self._queue(call, peer)
            arrival = _Arrival(call, places, places is self._one_place)
            self._arrivals.add(arrival)
            if not self._has_timer:
                self._set_timer()
            try:
                raw = await self._copier.read(call.context, arrival.needs_copier)
            finally:
                self._end(arrival)
                if peer:
                    self._note(peer, is_prompt=arrival.rounds < _ROUNDS)
        if raw is not None and len(raw) > LARGE_BYTES:
            self._note(call.context.peer(), is_prompt=False)
        if call.failure is not None:
            raise call.failure
        return raw

    async def _queue(self, call: Call, peer: str) -> Places:
        """Waits for a place, and returns which kind it is."""
        await self.places.take()
        if not self._is_short() or self._was_prompt.get(peer, ANNOUNCING_AGENT in call.given("user-agent")):
            return self.places
        self.places.give_back()
        await self._one_place.take()
        try:
            await self._copier.turn.acquire()
        except asyncio.CancelledError:
            self._one_place.give_back()
            raise
        return self._one_place

    def _is_short(self) -> bool:
        """Whether there is no room for all that are arriving, for one more, and for one in the single place."""
        wanted = (len(self._arrivals) + 2) * self._late_bytes
        return wanted > 0 and self._memory.taken + wanted > self._memory.most

    def _note(self, peer: str, is_prompt: bool) -> None:
        if self._was_prompt.get(peer) != is_prompt:
            self._was_prompt.put(peer, is_prompt, _PEER_BYTES)

    def _set_timer(self) -> None:
        self._has_timer = bool(self._arrivals)
        if self._has_timer:
            due = min(arrival.call.started for arrival in self._arrivals) + _PATIENCE
            self._loop.call_later(max(due - time.perf_counter(), _ROUND_SECONDS), self._check)

    def _check(self) -> None:
        overdue = time.perf_counter() - _PATIENCE
        for arrival in [arrival for arrival in self._arrivals if arrival.call.started <= overdue]:
            arrival.rounds += 1
            self._heap.follow()
            try:
                if arrival.rounds >= _ROUNDS and arrival.call.failure is None and self._admit(arrival.call):
                    self._end(arrival)
            except TensorgenError as error:
                arrival.call.fail(error)
                self._heap.expect_freed()
                arrival.places.cut(self._longest_queue)
        self._set_timer()

    def _end(self, arrival: _Arrival) -> None:
        if arrival in self._arrivals:
            self._arrivals.remove(arrival)
            arrival.places.give_back()
            if arrival.has_turn:
                arrival.has_turn = False
                self._copier.turn.release()
