"""Decides whether, when and where a failed call goes on."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from typing import Any

from tensorgen.remote.replicas import Replicas
from tensorgen.values.errors import DeadlineExceeded, Unavailable
from tensorgen.wire.schema import LARGE_REQUEST, LARGE_REQUEST_BYTES
from tensorgen.wire.status import error_from

_jitter = random.SystemRandom()  # leaves the caller's `random` sequence alone


class Attempts:
    """The attempts at one call, all inside one deadline."""

    def __init__(self, replicas: Replicas, method: str) -> None:
        self._replicas = replicas
        self._method = method
        self._deadline = None if replicas.timeout is None else time.monotonic() + replicas.timeout
        self._turn = replicas.next_turn()
        self._failures = 0  # since the last new byte
        self._received = 0

    def call(self, request: bytes) -> Any:
        """Starts an attempt on the replica whose turn it is."""
        method: Callable[..., Any] = self._replicas.method(self._turn, self._method)
        timeout = None if self._deadline is None else self._deadline - time.monotonic()
        metadata: Sequence[tuple[str, str]] | None = self._replicas.metadata
        if len(request) > LARGE_REQUEST_BYTES:
            metadata = (*(metadata or ()), (LARGE_REQUEST, "1"))
        return method(request, timeout=timeout, metadata=metadata)

    def delay_after(self, failure: Any, received: int = 0) -> float:
        """Seconds to wait before the next attempt. Raises the failure as a TensorgenError if there is to be none."""
        error = error_from(failure.code(), failure.details() or "", failure.trailing_metadata() or ())
        if isinstance(error, DeadlineExceeded):
            raise DeadlineExceeded(f"timeout={self._replicas.timeout}: {error}", field="timeout") from None
        if not isinstance(error, Unavailable) and error.retry_after is None:
            raise error from None
        self._turn += 1
        self._failures = 0 if received > self._received else self._failures + 1
        self._received = received
        rounds, within_round = divmod(self._failures, len(self._replicas.targets))
        if within_round or not rounds:
            return 0.0
        retry = self._replicas.retry
        if error.retry_after is not None and not isinstance(error, Unavailable):  # every replica is busy
            # To wait is the caller's choice; but a stream that gave up its slot while unread waits to get one back.
            if not received or retry.rounds == 1 or self._is_too_late(error.retry_after):
                raise error from None
            self._failures = 0
            return error.retry_after * _jitter.uniform(0.75, 1)
        if rounds >= retry.rounds:
            targets = ", ".join(self._replicas.targets)
            raise Unavailable(f"gave up on {targets} after {self._failures} attempts: {error}", field=error.field)
        delay = min(retry.first_delay * 2.0 ** min(rounds - 1, 64), retry.max_delay) * _jitter.uniform(0.75, 1.25)
        if self._is_too_late(delay):
            raise Unavailable(f"no time left of timeout={self._replicas.timeout} to try again: {error}") from None
        return delay

    def _is_too_late(self, delay: float) -> bool:
        return self._deadline is not None and time.monotonic() + delay >= self._deadline
