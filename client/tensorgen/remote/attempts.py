"""The retry policy, which decides whether, when and where to retry a failed call. Its only I/O starts an attempt."""

from __future__ import annotations

import copy
import math
import random
import time
from typing import Any, NamedTuple, TypeAlias

import grpc

from tensorgen.remote import tokens
from tensorgen.remote.forking import fork_gate
from tensorgen.remote.links import Link
from tensorgen.remote.options import Retry
from tensorgen.remote.replicas import Replicas
from tensorgen.values.errors import (
    DeadlineExceeded,
    ResourceExhausted,
    TensorgenError,
    Unauthenticated,
    Unavailable,
)
from tensorgen.wire.schema import AVOID, INSIST, MAX_WAIT, REPLICA, STOPPING
from tensorgen.wire.status import REASON_KEY, error_from

Metadata: TypeAlias = list[tuple[str, str]]

ONE_ROUND = Retry(rounds=1)

# A client cannot choose the replica behind a name or a proxy. A refused call therefore searches for another replica by
# retrying at once, within these limits.
_SEARCH_TRIES = 16
"""The attempts that a search makes for each replica that has refused the call."""
_SEARCH_SECONDS = 0.5
_SEARCH_PAUSE_SECONDS = 1.0
"""After a search has found every replica busy, no call searches for this long."""

_FIRST_WAIT_SECONDS = 1.0
_MAX_WAIT_SECONDS = 30.0
"""The range of how long a call waits in one replica's queue before it tries the others. It doubles each round."""
_ANSWER_SECONDS = 0.1
"""The end of the timeout that is reserved for a busy server's refusal, which explains more than a timeout does."""

_jitter = random.SystemRandom()  # leaves the caller's `random` sequence alone


class Failure(NamedTuple):
    """Says how an attempt failed. It holds no gRPC object, since gRPC's errors cannot be pickled."""

    error: TensorgenError
    replica: str | None = None
    """The server that sent the error, or None if it came from gRPC or a proxy."""


def _is_busy(error: TensorgenError | None) -> bool:
    return isinstance(error, ResourceExhausted) and error.retry_after is not None


def _is_over_a_limit(error: TensorgenError) -> bool:
    """Returns whether a replica will never accept the call, though one with other flags might."""
    setting = (error.field or "").rpartition(".")[2]
    return isinstance(error, ResourceExhausted) and error.retry_after is None and setting.startswith("max_")


class Attempts:
    """Tracks the attempts of one call, which share one deadline. A round is one attempt on each target."""

    _link: Link | None = None
    _began: float  # when the latest attempt began
    _received = 0
    _is_insisting = False
    _limit_error: TensorgenError | None = None
    _too_small: frozenset[str] = frozenset()  # the replicas whose limits the call exceeds

    # Since the last new byte:
    _failures = 0
    _rounds = 0  # the rounds in which no replica was busy
    _max_wait = 0.0
    _refusers: frozenset[str] = frozenset()

    # In this round:
    _tries = 0
    _tried: tuple[str, ...] = ()
    _round_began = 0.0
    _search_until = math.inf
    _transient_error: TensorgenError | None = None  # a transient error, such as a busy or unreachable replica

    def __init__(self, replicas: Replicas, method: str, deadline: float | None, retry: Retry | None = None) -> None:
        self._replicas, self._method = replicas, method
        self._deadline = deadline
        self._retry = retry or replicas.retry
        self._turn = replicas.next_turn()

    def call(self, request: bytes) -> Any:
        """Starts an attempt on the next target."""
        targets = (self._tried and self._untried()) or self._replicas.candidates()
        self._link = self._replicas.link(targets[self._turn % len(targets)])
        self._began = time.monotonic()
        if not self._tries:
            self._round_began = self._began
        timeout = None if self._deadline is None else self._deadline - self._began
        return self._link.start(self._method, request, timeout=timeout, metadata=tuple(self._metadata()) or None)

    def _metadata(self) -> Metadata:
        metadata: Metadata = []
        if (token := self._replicas.token.current()) is not None:
            metadata.append(("authorization", f"Bearer {token}"))
        if self._is_insisting:
            metadata.append((INSIST, "1"))
        if self._max_wait and not self._tries:
            seconds = max(min(self._max_wait, self._time_left() - _ANSWER_SECONDS), 0)
            metadata.append((MAX_WAIT, str(math.ceil(seconds * 1000))))
        if avoided := self._avoided():
            metadata.append((AVOID, " ".join(avoided)))
        return metadata

    def _avoided(self) -> frozenset[str]:
        return self._too_small

    def _untried(self) -> list[str]:
        return [target for target in self._replicas.candidates() if target not in self._tried]

    def _time_left(self) -> float:
        return math.inf if self._deadline is None else self._deadline - time.monotonic()

    def failure_of(self, exception: BaseException) -> Failure | None:
        """Returns what an exception of an attempt means, or None if it is not gRPC's doing.

        On a channel that we have closed, grpcio raises ValueError or CancelledError.
        """
        if self._link is None or isinstance(exception, TensorgenError):
            return None
        if not isinstance(exception, grpc.RpcError):
            return Failure(Unavailable("the connection was closed")) if self._link.is_closed else None
        trailers: dict[str, Any] = dict(iter(exception.trailing_metadata() or ()))  # type: ignore[arg-type]
        error = error_from(exception.code().name, exception.details() or "", trailers)
        return Failure(error, trailers.get(REPLICA, self._link.target) if REASON_KEY in trailers else None)

    def delay_after(self, failure: Failure, received: int = 0) -> float:
        """Returns the seconds to wait before the next attempt, or raises if there is to be none.

        Call it outside the `except` block, or gRPC's exception becomes the error's context.
        """
        outcome = self._decide(failure, received)
        if isinstance(outcome, TensorgenError):
            raise copy.copy(outcome)  # the traceback's frames hold the original, which would make a cycle
        return outcome

    def _decide(self, failure: Failure, received: int) -> float | TensorgenError:
        error, link = failure.error, self._link
        assert link is not None
        if isinstance(error, DeadlineExceeded):
            self._replicas.mark_suspect(link, is_silent=True)
            return DeadlineExceeded(f"timeout={self._replicas.timeout}: {error}", field="timeout")
        if isinstance(error, Unauthenticated) and self._replicas.token.current() is None:
            return Unauthenticated(f"{error}. {tokens.MISSING}", field=error.field)
        if not (isinstance(error, Unavailable) or _is_busy(error) or _is_over_a_limit(error)):
            return error
        has_advanced = received > self._received
        self._received = received
        if link.is_closed:
            if not has_advanced:  # the call restarts from the beginning, so frequent forks could starve it
                fork_gate.ask_for_time(4 * (time.monotonic() - self._began))
            return 0.0
        if isinstance(error, Unavailable) and failure.replica is None:
            self._replicas.mark_suspect(link, is_silent=False)
        if error.field == STOPPING:
            link.renew_soon()
        self._turn += 1
        if has_advanced:
            self._failures = self._rounds = 0
            self._max_wait = 0.0
            self._refusers = frozenset()
            self._end_round()
            return 0.0
        self._note(failure, link.target)
        if self._untried():
            return 0.0
        self._tried = ()
        return 0.0 if self._keeps_searching() else self._after_round(error)

    def _note(self, failure: Failure, target: str) -> None:
        error, replica = failure
        self._failures += 1
        self._tries += 1
        self._tried += (target,)
        if replica is not None:
            self._refusers |= {replica}
        if _is_over_a_limit(error):
            self._limit_error = error
            self._too_small |= {replica} if replica else set()
        elif error.field != AVOID and not _is_busy(self._transient_error):
            self._transient_error = error

    def _end_round(self) -> None:
        self._tries = 0
        self._tried = ()
        self._search_until = math.inf
        self._transient_error = None

    def _keeps_searching(self) -> bool:
        """Returns whether to retry at once, in the hope of reaching another replica behind the same targets."""
        now = time.monotonic()
        is_first_round = not (self._rounds or self._max_wait)
        may_search = is_first_round and now >= self._replicas.all_refuse_until
        if not self._refusers or (self._transient_error and not may_search):
            return False
        self._search_until = min(self._search_until, now + _SEARCH_SECONDS)
        is_in_time = now < self._search_until and self._time_left() > 2 * (now - self._began)
        if is_in_time and self._tries < _SEARCH_TRIES * len(self._refusers):
            return True
        if self._transient_error:
            self._replicas.all_refuse_until = now + _SEARCH_PAUSE_SECONDS
        return False

    def _after_round(self, last_error: TensorgenError) -> float | TensorgenError:
        """Returns the delay before the next round, or the error that ends the call."""
        if self._transient_error is None and self._limit_error is not None:
            return self._limit_error
        error, retry = self._transient_error or last_error, self._retry
        self._end_round()
        self._is_insisting = True
        if _is_busy(error):
            return error if retry.rounds == 1 else self._wait_for_room(error)
        self._rounds += 1
        if self._rounds >= retry.rounds:
            problem = f"gave up on {', '.join(self._replicas.targets)} after {self._failures} attempts: {error}"
            return self._limit_error or Unavailable(problem, field=error.field)
        delay = min(retry.first_delay * 2.0 ** min(self._rounds - 1, 64), retry.max_delay) * _jitter.uniform(0.75, 1.25)
        if delay >= self._time_left():
            problem = f"no time left of timeout={self._replicas.timeout} to try again: {error}"
            return self._limit_error or Unavailable(problem)
        return delay

    def _wait_for_room(self, busy: TensorgenError) -> float | TensorgenError:
        """Returns the delay before an attempt that will wait in a busy server's queue, or an error if time is up.

        If the last round also asked to wait, and was refused early, the delay follows the server's retry hint.
        """
        usable = self._time_left() - _ANSWER_SECONDS
        if usable <= 0:
            problem = f"every replica was busy until timeout={self._replicas.timeout}: {busy}"
            return ResourceExhausted(problem, field=busy.field, retry_after=busy.retry_after)
        hint = (busy.retry_after or 0) * _jitter.uniform(0.5, 1) if self._max_wait else 0.0
        self._rounds = 0
        self._max_wait = min(2 * self._max_wait or _FIRST_WAIT_SECONDS, _MAX_WAIT_SECONDS)
        return min(max(self._round_began + hint - time.monotonic(), 0.0), usable)


class Readiness:
    """Paces the rounds of `wait_until_ready`. Each round lists the devices, which a stopping server refuses."""

    _PAUSE_SECONDS = 0.1

    def __init__(self, replicas: Replicas, timeout: float | None) -> None:
        self._replicas = replicas
        self._timeout = timeout or replicas.timeout
        self._deadline = None if self._timeout is None else time.monotonic() + self._timeout

    def attempts(self) -> Attempts:
        """Returns the attempts of the next round."""
        return Attempts(self._replicas, "ListDevices", self._deadline, ONE_ROUND)

    def delay_after(self, error: Unavailable | DeadlineExceeded) -> float:
        """Returns the seconds until the next round, or raises if the time is up."""
        if self._deadline is not None and time.monotonic() + self._PAUSE_SECONDS >= self._deadline:
            cause = str(error).partition(": ")[2]
            targets = ", ".join(self._replicas.targets)
            raise Unavailable(f"{targets} was not ready within timeout={self._timeout}: {cause}") from None
        return self._PAUSE_SECONDS
