"""Shares one large result out among the replicas. No I/O happens here.

Each replica sends one part at a time. One that is free takes over the end of the part that would finish last, in the
ratio of their speeds, or all that a failed part has left. Since a name or proxy hides its replicas, one scout
after another tries for a part on a new one, until that fails.
"""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

from tensorgen.remote.parts import Part
from tensorgen.remote.replicas import Replicas
from tensorgen.remote.transfer import Transfer
from tensorgen.values.errors import ProtocolError, TensorgenError
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire.schema import AVOID

LOOK_SECONDS = 0.05
"""How often to ask for new parts, besides whenever a split notifies."""

_MOST_PARTS = 16
_RECOUNT_SECONDS = 5.0
"""For how long a count of the replicas holds."""
_COUNTING_BYTES = 64 * 2**20
"""To find that a target is a lone replica takes some milliseconds, which would show in a smaller fetch."""


def is_worth_splitting(transfer: Transfer, replicas: Replicas) -> bool:
    """Whether the result can be split, and there are several replicas or it is time to count them."""
    if not transfer.can_split:
        return False
    width, until = replicas.width
    return max(width, len(replicas.targets)) > 1 or (transfer.total >= _COUNTING_BYTES and time.monotonic() > until)


class _Lane(NamedTuple):
    """Room for one more part: on a replica that has finished one, or with no figures on any that can be found."""

    turn: int | None = None
    rate: float = 0.0
    latency: float = 0.0


class Split:
    """Its user starts what `new_parts` gives until `is_whole`, then stops the parts that are left, and closes it."""

    def __init__(
        self, transfer: Transfer, replicas: Replicas, deadline: float | None, notify: Callable[[], None]
    ) -> None:
        self._transfer, self._replicas, self._notify = transfer, replicas, notify
        self._deadline = deadline
        self._parts: list[Part] = []
        self._running: list[Part] = []
        self._free: list[_Lane] = []
        self._error: TensorgenError | None = None
        self._seen: set[str] = set()
        self._width, self._recount_at = replicas.width
        self._is_counting = False
        self._scouting: tuple[Part, Part] | None = None  # a scout, and the part that keeps its bytes meanwhile

    @property
    def is_whole(self) -> bool:
        """Whether every byte is in place."""
        return bool(self._parts) and not any(part.left for part in self._parts)

    @property
    def next_state(self) -> bytes | None:
        """A generator's, which comes with the last bytes."""
        return next(filter(None, (part.transfer.next_state for part in self._parts)), None)

    def new_parts(self) -> list[Part]:
        """The parts to start now. Raises when no replica is left."""
        before = self._running
        if not self._parts:
            self._share_equally()
        self._hear_scout()
        for part in [part for part in self._running if part.is_over]:
            self._settle(part)
        self._free = [lane for lane in sorted(self._free, key=lambda lane: -lane.rate) if not self._employ(lane)]
        self._count()
        if not self._running and not self.is_whole:
            assert self._error is not None
            raise copy.copy(self._error)  # or its frames, which reach the result, would be in a cycle
        return [part for part in self._running if part not in before]

    def close(self) -> None:
        """Drops the parts. They refer back to it, and that cycle would keep a dropped client's channels open."""
        self._parts, self._running, self._scouting = [], [], None

    def _share_equally(self) -> None:
        total = self._transfer.total
        count = min(max(self._width, len(self._replicas.candidates())), _MOST_PARTS, total // (2 * CHUNK_BYTES))
        starts = [total * number // count // CHUNK_BYTES * CHUNK_BYTES for number in range(count)]
        first = self._replicas.next_turn()
        for turn, (start, end) in enumerate(itertools.pairwise([*starts, total]), first):
            self._parts.append(self._start(start, end, turn))

    def _start(self, start: int, end: int, turn: int | None) -> Part:
        part = Part(self._replicas, self._transfer.part(start, end), self._deadline, turn, self._taken, self._notify)
        self._running = [*self._running, part]
        return part

    def _taken(self) -> set[str]:
        """Parts ask from their own threads, which is why `_running` is never changed in place."""
        return {part.replica for part in self._running if not part.is_over} - {""}

    def _settle(self, part: Part) -> None:
        self._running = [other for other in self._running if other is not part]
        self._seen |= {part.replica} - {""}
        if (error := part.error) is None:
            self._free.append(_Lane(part.turn, part.rate() if part.position > part.start else 0, part.latency))
            return
        if isinstance(error, ProtocolError) or not isinstance(error, TensorgenError):
            raise error
        if self._error is None or error.field != AVOID:
            self._error = error

    def _count(self) -> None:
        """Sends out a scout while a count of the replicas is under way, and begins one when that is due."""
        if self._scouting or not self._running or not all(part.latency for part in self._running):
            return
        taken, now = self._taken(), time.monotonic()
        if now > self._recount_at:
            self._recount_at, self._is_counting, self._seen = now + _RECOUNT_SECONDS, True, set()
        if self._is_counting:
            self._seen |= taken
            self._replicas.width = max(len(self._seen), len(self._replicas.targets)), self._recount_at
            if 0 < len(taken) < _MOST_PARTS and (cut := self._best_cut(_Lane())):
                part, at = cut
                self._scouting = self._start(at, part.end, None), part

    def _hear_scout(self) -> None:
        if self._scouting is None:
            return
        scout, part = self._scouting
        if scout.latency or scout.is_over:
            self._scouting, self._is_counting = None, bool(scout.latency)
            if scout.latency and part.position <= scout.start < part.end == scout.end:
                self._parts.append(scout)
                part.end = scout.start
            else:
                scout.end = scout.start

    def _employ(self, lane: _Lane) -> bool:
        """Adds a part if that would bring the end nearer."""
        orphans = ((part, part.position) for part in self._parts if part.left and part not in self._running)
        if cut := next(orphans, None) or self._best_cut(lane):
            part, at = cut
            self._parts.append(self._start(at, part.end, lane.turn))
            part.end = at
        return bool(cut)

    def _best_cut(self, lane: _Lane) -> tuple[Part, int] | None:
        """The part that would finish last, and from which offset on the lane should have it."""
        rates = {part: part.rate() for part in self._running if part.left and part in self._parts}
        if not rates:
            return None
        part = max(rates, key=lambda part: part.left / rates[part])
        position, theirs, ours = part.position, rates[part], lane.rate or rates[part]
        left = part.end - position
        kept = int(left * theirs / (theirs + ours)) // CHUNK_BYTES * CHUNK_BYTES
        gain = left / theirs - max(kept / theirs, (left - kept) / ours)
        return (part, position + kept) if left > 0 and gain > lane.latency else None
