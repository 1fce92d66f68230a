"""Splits one large result among the replicas. This module does no I/O.

Each replica sends one part at a time. A replica that becomes free takes over the rest of a failed part, if there is
one. Otherwise it takes the end of the part that would finish last, which is divided in the ratio of their speeds.

A DNS name or a proxy hides how many replicas there are. To count them, the split starts a scout: an extra part that
asks for a replica that is not sending yet. It starts one scout after another until one fails.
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

POLL_SECONDS = 0.05
"""How often a client calls `new_parts`, in addition to whenever the split notifies it."""

_MAX_PARTS = 16
_RECOUNT_SECONDS = 5.0
"""How long a count of the replicas stays valid."""
_COUNTING_BYTES = 64 * 2**20
"""The smallest fetch that counts the replicas. Counting takes some milliseconds, which a smaller one would notice."""


def is_worth_splitting(transfer: Transfer, replicas: Replicas) -> bool:
    """Returns whether the result can be split, and either there are several replicas or a count is due."""
    if not transfer.can_split:
        return False
    width, until = replicas.width
    return max(width, len(replicas.targets)) > 1 or (transfer.total >= _COUNTING_BYTES and time.monotonic() > until)


class _Lane(NamedTuple):
    """A free replica and its measured speed. The default value stands for any replica that a scout may find."""

    turn: int | None = None
    rate: float = 0.0
    latency: float = 0.0


class Split:
    """Decides which parts of a result to fetch.

    The client starts the parts that `new_parts` returns, until `is_complete`. It then stops the remaining parts, and
    calls `close`.
    """

    def __init__(
        self, transfer: Transfer, replicas: Replicas, deadline: float | None, notify: Callable[[], None]
    ) -> None:
        self._transfer = transfer
        self._replicas = replicas
        self._notify = notify
        self._deadline = deadline
        self._parts: list[Part] = []
        self._running: list[Part] = []
        self._free: list[_Lane] = []
        self._error: TensorgenError | None = None
        self._seen: set[str] = set()
        self._width, self._recount_at = replicas.width
        self._is_counting = False
        self._scouting: tuple[Part, Part] | None = None  # a scout, and the part whose end it would take over

    @property
    def is_complete(self) -> bool:
        """Whether every byte has been stored."""
        return bool(self._parts) and not any(part.left for part in self._parts)

    @property
    def next_state(self) -> bytes | None:
        """A generator's next position, which arrives with the last bytes."""
        return next(filter(None, (part.transfer.next_state for part in self._parts)), None)

    def new_parts(self) -> list[Part]:
        """Returns the parts to start now. Raises if no replica is left."""
        before = self._running
        if not self._parts:
            self._share_equally()
        self._check_scout()
        for part in [part for part in self._running if part.is_over]:
            self._settle(part)
        self._free = [lane for lane in sorted(self._free, key=lambda lane: -lane.rate) if not self._assign(lane)]
        self._count()
        if not self._running and not self.is_complete:
            assert self._error is not None
            raise copy.copy(self._error)  # the original would make a cycle that keeps the result alive
        return [part for part in self._running if part not in before]

    def close(self) -> None:
        """Drops the parts. They refer to the split, and that cycle would keep a dropped client's channels open."""
        self._parts, self._running, self._scouting = [], [], None

    def _share_equally(self) -> None:
        total = self._transfer.total
        count = min(max(self._width, len(self._replicas.candidates())), _MAX_PARTS, total // (2 * CHUNK_BYTES))
        starts = [total * number // count // CHUNK_BYTES * CHUNK_BYTES for number in range(count)]
        first = self._replicas.next_turn()
        for turn, (start, end) in enumerate(itertools.pairwise([*starts, total]), first):
            self._parts.append(self._start(start, end, turn))

    def _start(self, start: int, end: int, turn: int | None) -> Part:
        part = Part(self._replicas, self._transfer.part(start, end), self._deadline, turn, self._taken, self._notify)
        self._running = [*self._running, part]
        return part

    def _taken(self) -> set[str]:
        """Returns the replicas that are sending. Other threads call this, so `_running` is never changed in place."""
        return {part.replica for part in self._running if not part.is_over} - {""}

    def _settle(self, part: Part) -> None:
        """Handles a part that has ended, by freeing its replica or recording its error."""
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
        """Starts a count of the replicas when one is due, and starts the next scout during a count."""
        if self._scouting or not self._running or not all(part.latency for part in self._running):
            return
        taken, now = self._taken(), time.monotonic()
        if now > self._recount_at:
            self._recount_at = now + _RECOUNT_SECONDS
            self._is_counting = True
            self._seen = set()
        if self._is_counting:
            self._seen |= taken
            self._replicas.width = max(len(self._seen), len(self._replicas.targets)), self._recount_at
            if 0 < len(taken) < _MAX_PARTS and (cut := self._best_cut(_Lane())):
                part, at = cut
                self._scouting = self._start(at, part.end, None), part

    def _check_scout(self) -> None:
        """Gives the scout its bytes if it has found a replica, and ends the count if it has failed."""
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

    def _assign(self, lane: _Lane) -> bool:
        """Starts a part on a free replica if that would finish the result sooner. Returns whether it did."""
        orphans = ((part, part.position) for part in self._parts if part.left and part not in self._running)
        if cut := next(orphans, None) or self._best_cut(lane):
            part, at = cut
            self._parts.append(self._start(at, part.end, lane.turn))
            part.end = at
        return bool(cut)

    def _best_cut(self, lane: _Lane) -> tuple[Part, int] | None:
        """Returns the part that would finish last and the offset to split it at, or None if nothing is gained."""
        rates = {part: part.rate() for part in self._running if part.left and part in self._parts}
        if not rates:
            return None
        part = max(rates, key=lambda part: part.left / rates[part])
        position, theirs, ours = part.position, rates[part], lane.rate or rates[part]
        left = part.end - position
        kept = int(left * theirs / (theirs + ours)) // CHUNK_BYTES * CHUNK_BYTES
        gain = left / theirs - max(kept / theirs, (left - kept) / ours)
        return (part, position + kept) if left > 0 and gain > lane.latency else None
