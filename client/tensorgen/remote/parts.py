"""One part of a result that is fetched from several replicas at once."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from tensorgen.remote.attempts import Attempts, Failure, Metadata
from tensorgen.remote.replicas import Replicas
from tensorgen.remote.transfer import Transfer
from tensorgen.values.errors import TensorgenError, Unavailable
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire.schema import REPLICA, UNTIL

_TRIES_PER_REPLICA = 3
"""How often a part may reach a replica that is sending another part, before it concludes that none is free."""


class Part(Attempts):
    """Fetches the bytes from `position` to `end`. The `Split` may lower `end` while the part runs.

    Two parts can overlap briefly. They then write the same bytes.
    """

    replica = ""
    """The name of the replica that is sending this part, or an empty string."""
    is_over = False
    error: BaseException | None = None
    answer: Any = None
    latency = 0.0
    """The seconds until the first message arrived, or 0 before that."""

    def __init__(
        self,
        replicas: Replicas,
        transfer: Transfer,
        deadline: float | None,
        turn: int | None,
        taken: Callable[[], Iterable[str]],
        notify: Callable[[], None],
    ) -> None:
        """Creates a part.

        `taken` returns the replicas that are sending a part. `notify` is called at the first message and at the end.
        """
        super().__init__(replicas, transfer.method, deadline)
        self.transfer = transfer
        self._taken = taken
        self._notify = notify
        self._turn = self._turn if turn is None else turn
        self.start = self.position = self._received = transfer.received
        self.end = transfer.until
        self._opened = self._last_message_at = time.monotonic()
        self.stopped = threading.Event()

    @property
    def turn(self) -> int:
        """The round-robin index that sends another part to the same target."""
        candidates = list(self._replicas.candidates())
        target = self._link and self._link.target
        return candidates.index(target) if target in candidates else self._turn

    @property
    def left(self) -> int:
        """The number of bytes that are still missing."""
        return max(self.end - self.position, 0)

    def rate(self) -> float:
        """Returns the bytes per second so far, or less if the wait for the next message shows it to be slower."""
        now = self._last_message_at if self.is_over and self.latency else time.monotonic()
        ceiling = CHUNK_BYTES / max(now - self._last_message_at, 1e-6)
        if not self.latency:
            return ceiling
        seconds = max(self._last_message_at - self._opened, 1e-6)
        return min(max(self.position - self.start, CHUNK_BYTES) / seconds, ceiling)

    def call(self, request: bytes) -> Any:
        self.answer = super().call(request)
        if self.stopped.is_set():
            self.answer.cancel()
        return self.answer

    def _metadata(self) -> Metadata:
        return [*super()._metadata(), (UNTIL, str(self.transfer.until))]

    def _avoided(self) -> frozenset[str]:
        return super()._avoided().union(self._taken())

    def advance(self, headers: Iterable[tuple[str, Any]] | None) -> bool:
        """Records the stored bytes. Returns whether to keep reading, for more bytes or for the call's status."""
        received, self._last_message_at = self.transfer.received, time.monotonic()
        self.replica = next((str(value) for key, value in headers or () if key == REPLICA), "")
        if not self.latency:
            self.latency = max(self._last_message_at - self._opened, 1e-6)
            self._notify()
        if received == self.end == self.transfer.until:
            return True
        self.position = received
        return received < self.end

    def finish(self, error: BaseException | None = None) -> None:
        """Records that the part has ended, with or without an error."""
        if error is None:
            self.position = self.transfer.received
        elif isinstance(error, TensorgenError | asyncio.CancelledError):
            error.__traceback__ = error.__context__ = None  # their frames would keep this part and the result alive
        self.error, self.is_over = error, True
        self._notify()

    def stop(self) -> None:
        """Cancels the part. Any thread may call it."""
        self.stopped.set()
        if self.answer is not None:
            self.answer.cancel()

    def _decide(self, failure: Failure, received: int) -> float | TensorgenError:
        self.replica = ""
        if self.stopped.is_set():
            return Unavailable("others have fetched this part")
        outcome = super()._decide(failure, received)
        has_searched = self._failures >= max(_TRIES_PER_REPLICA * len(self._refusers), 1) and not self._tried
        if has_searched and any(self._taken()) and not isinstance(outcome, TensorgenError):
            return failure.error  # give up, so that a replica that is already sending takes over these bytes
        return outcome

    def _keeps_searching(self) -> bool:
        return any(self._taken()) or super()._keeps_searching()
