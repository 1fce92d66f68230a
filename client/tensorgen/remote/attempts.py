"""Decides whether, when and where a failed call goes on."""

from __future__ import annotations

import math
import random
import time
from typing import Any, TypeAlias

from tensorgen.remote import tokens
from tensorgen.remote.forking import fork_gate
from tensorgen.remote.links import Link
from tensorgen.remote.replicas import Replicas
from tensorgen.values.errors import DeadlineExceeded, TensorgenError, Unauthenticated, Unavailable
from tensorgen.wire.schema import INSIST, LARGE_REQUEST, LARGE_REQUEST_BYTES, REPLICA
from tensorgen.wire.status import REASON_KEY, error_from

Metadata: TypeAlias = tuple[tuple[str, str], ...]

_SEARCH_TRIES, _SEARCH_SECONDS, _SEARCH_PAUSE = 16, 0.5, 1.0
"""Which replica behind a name or proxy gets an attempt is not ours to choose. So a refused call tries this often for
each replica that it has met, for at most this long. If that is in vain, no call searches during the pause."""

_jitter = random.SystemRandom()  # leaves the caller's `random` sequence alone


class Attempts:
    """The attempts at one call, all inside one deadline. A round tries each target."""

    _link: Link
    _began: float  # the latest attempt
    _failures = _rounds = _received = 0  # the first two since the last new byte
    _tried: tuple[str, ...] = ()  # in this round
    _refusers: frozenset[str] = frozenset()
    _search_until = math.inf
    _is_insisting = _has_begun = False

    def __init__(self, replicas: Replicas, method: str) -> None:
        self._replicas = replicas
        self._method = method
        self._deadline = None if replicas.timeout is None else time.monotonic() + replicas.timeout
        self._turn = replicas.next_turn()

    def call(self, request: bytes, hints: Metadata = ()) -> Any:
        """Starts an attempt on the target whose turn it is."""
        targets = (self._tried and self._untried()) or self._replicas.candidates()
        self._link = self._replicas.link(targets[self._turn % len(targets)])
        self._began = time.monotonic()
        timeout = None if self._deadline is None else self._deadline - self._began
        metadata = self._metadata(request) + hints
        return self._link.method(self._method)(request, timeout=timeout, metadata=metadata or None)

    def _metadata(self, request: bytes) -> Metadata:
        token = self._replicas.token.current()
        metadata: Metadata = () if token is None else (("authorization", f"Bearer {token}"),)
        if len(request) > LARGE_REQUEST_BYTES:
            metadata += ((LARGE_REQUEST, "1"),)
        if self._is_insisting:
            metadata += ((INSIST, "1"),)
        return metadata

    def _untried(self) -> list[str]:
        return [target for target in self._replicas.candidates() if target not in self._tried]

    def delay_after(self, failure: Any, received: int = 0) -> float:
        """Seconds to wait before the next attempt. Raises the failure as a TensorgenError if there is to be none."""
        try:
            return self._delay_after(failure, received)
        except TensorgenError as error:
            # Without the frames that hold it. That cycle would keep the caller's frames, and the result, alive.
            raise error.with_traceback(None) from None

    def _delay_after(self, failure: Any, received: int) -> float:
        trailers = dict(iter(failure.trailing_metadata() or ()))
        error = error_from(failure.code(), failure.details() or "", trailers.items())
        if isinstance(error, DeadlineExceeded):
            self._replicas.doubt(self._link, is_silent=True)
            raise DeadlineExceeded(f"timeout={self._replicas.timeout}: {error}", field="timeout") from None
        if isinstance(error, Unauthenticated) and self._replicas.token.current() is None:
            raise Unauthenticated(f"{error}. {tokens.MISSING}", field=error.field) from None
        if not isinstance(error, Unavailable) and error.retry_after is None:
            raise error from None
        has_advanced, self._received = received > self._received, received
        self._has_begun |= has_advanced
        if self._link.is_dropped:
            if not has_advanced:  # it starts again, and forks that came as often would never let it end
                fork_gate.ask_for_time(4 * (time.monotonic() - self._began))
            return 0.0
        if REASON_KEY not in trailers:
            self._replicas.doubt(self._link, is_silent=False)
        self._turn += 1
        if has_advanced:
            self._start_afresh()
            return 0.0
        self._failures += 1
        self._tried += (self._link.target,)
        if REASON_KEY in trailers:
            self._refusers |= {trailers.get(REPLICA, self._link.target)}
        if self._untried():
            return 0.0
        self._tried = ()
        return 0.0 if self._searches_on(error) else self._delay_after_round(error)

    def _start_afresh(self) -> None:
        self._failures, self._rounds, self._tried = 0, 0, ()
        self._refusers, self._search_until = frozenset(), math.inf

    def _searches_on(self, error: TensorgenError) -> bool:
        now = time.monotonic()
        if self._rounds or not self._refusers or now < self._replicas.all_refuse_until:
            return False
        self._search_until = min(self._search_until, now + _SEARCH_SECONDS)
        is_in_time = now < self._search_until and not self._is_too_late(2 * (now - self._began))
        if is_in_time and self._failures < _SEARCH_TRIES * len(self._refusers):
            return True
        self._replicas.all_refuse_until = now + _SEARCH_PAUSE
        return False

    def _delay_after_round(self, error: TensorgenError) -> float:
        retry, self._is_insisting = self._replicas.retry, True
        self._rounds += 1
        if error.retry_after is not None and not isinstance(error, Unavailable):  # every replica is busy
            # To wait is the caller's choice; but a stream that gave up its slot while unread waits to get one back.
            if not self._has_begun or retry.rounds == 1 or self._is_too_late(error.retry_after):
                raise error from None
            self._start_afresh()
            return error.retry_after * _jitter.uniform(0.75, 1)
        if self._rounds >= retry.rounds:
            targets = ", ".join(self._replicas.targets)
            raise Unavailable(f"gave up on {targets} after {self._failures} attempts: {error}", field=error.field)
        delay = min(retry.first_delay * 2.0 ** min(self._rounds - 1, 64), retry.max_delay) * _jitter.uniform(0.75, 1.25)
        if self._is_too_late(delay):
            raise Unavailable(f"no time left of timeout={self._replicas.timeout} to try again: {error}") from None
        return delay

    def _is_too_late(self, delay: float) -> bool:
        return self._deadline is not None and time.monotonic() + delay >= self._deadline
