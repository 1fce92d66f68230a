"""The blocking client."""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from tensorgen.api.background import Helpers
from tensorgen.api.blocking import BaseClient
from tensorgen.api.streams import Stream
from tensorgen.arrays.results import BatchResult, Result
from tensorgen.remote.attempts import ONE_ROUND, Attempts, Readiness
from tensorgen.remote.base import RemoteClient
from tensorgen.remote.batches import Batches
from tensorgen.remote.coalescing import PATIENCE_SECONDS, SharedBatch, Ticket, can_coalesce
from tensorgen.remote.forking import fork_gate
from tensorgen.remote.parts import Part
from tensorgen.remote.split import POLL_SECONDS, Split, is_worth_splitting
from tensorgen.remote.transfer import Transfer, list_bytes
from tensorgen.values.arguments import Array, as_timeout
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import DeadlineExceeded, ResourceExhausted, TensorgenError, Unavailable
from tensorgen.values.requests import DeviceInfo, Header, Request
from tensorgen.wire import decode

_SURELY_ACCEPTED_BYTES = 2**20


@runs_eagerly("devices", "wait_until_ready", "close")
class Client(RemoteClient, BaseClient):
    """Fetches tensors from a server, a DNS name or a list of replicas. It has the methods of `BaseClient`.

    The client is thread-safe, and can be pickled and forked. It resumes a broken stream on the next replica, and waits
    while every replica is busy. It combines small calls that threads make at the same time into one request. It
    connects at its first call, and disconnects when it is closed or garbage-collected.

    Args:
        target: The `host:port` of a server, a proxy or a DNS name, or a list of them.
        timeout: Seconds for each call, including its retries and its wait for a busy server. Default: no limit.
        token: A bearer token. A pickle of the client includes it. Default: the variable `TENSORGEN_TOKEN`.
        token_file: A file whose first line is the token. The client reads it for each call.
        tls: A `Tls`, or True to trust the public certificate authorities. Default: no TLS.
        retry: How to retry when a server cannot be reached. Default: `Retry()`.

    Raises:
        InvalidArgument: An argument is malformed, both `token` and `token_file` are given, or a file is unreadable.

    Example:
        >>> with tensorgen.Client("localhost:50051", timeout=60) as client:
        ...     client.randperm(8, seed=7)
        array([5, 2, 6, 3, 1, 0, 7, 4])
    """

    _is_asynchronous = False

    def devices(self) -> list[DeviceInfo]:
        return decode.devices(_ask(Attempts(self._replicas, "ListDevices", self._replicas.deadline()), b""))

    def wait_until_ready(self, timeout: float | None = None) -> None:
        readiness = Readiness(self._replicas, as_timeout(timeout))
        while True:
            try:
                _ask(readiness.attempts(), b"")
                return
            except (Unavailable, DeadlineExceeded) as error:
                time.sleep(readiness.delay_after(error))

    def close(self) -> None:
        for link in self._replicas.close():
            fork_gate.close(link.channel)

    def _check_limits(self, request: Request) -> None:
        if list_bytes(request) <= _SURELY_ACCEPTED_BYTES:
            return
        try:
            attempts = Attempts(self._replicas, "Fetch", self._replicas.deadline(), ONE_ROUND)
            _ask(attempts, Transfer.of(request).begin_attempt())
        except TensorgenError as error:  # a server that is down or busy now may accept the request later
            if isinstance(error, ResourceExhausted) and error.retry_after is None:
                raise

    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        result, deadline = Result(request, out), self._replicas.deadline()
        if can_coalesce(request):
            result.buffer.data[:] = self._fetch_small(request, deadline)
            return result.finish(), None
        transfer = Transfer.of(request)
        fill = self._fill_in_parts if is_worth_splitting(transfer, self._replicas) else self._fill
        next_state = fill(transfer, result.buffer, deadline)
        return result.finish(), next_state

    def _fetch_small(self, request: Request, deadline: float | None) -> memoryview:
        woken: queue.SimpleQueue[None] = queue.SimpleQueue()
        coalescer, ticket = self._replicas.coalescer(), Ticket(request, functools.partial(woken.put, None))
        leave = functools.partial(coalescer.leave, ticket)
        try:
            if coalescer.join(ticket):
                with contextlib.suppress(queue.Empty):
                    woken.get(timeout=PATIENCE_SECONDS)
            if ticket.data is not None:
                return ticket.data
            if coalescer.gather(ticket):
                with contextlib.suppress(TensorgenError):
                    batch = SharedBatch(ticket)
                    _fill(batch.transfer, batch.buffer, Attempts(self._replicas, "Batch", deadline, ONE_ROUND))
                    return batch.deliver()
                leave()
            transfer, attempts = Transfer.of(request), Attempts(self._replicas, "Fetch", deadline)
            return transfer.accept_whole(_ask(attempts, transfer.begin_attempt(), leave))
        finally:
            leave()

    def _stream(self, request: Request) -> Stream:
        return Stream(self._chunks(Transfer.of(request)))

    def _chunks(self, transfer: Transfer) -> Generator[tuple[Header, Array], None, None]:
        attempts = Attempts(self._replicas, transfer.method, self._replicas.deadline())
        with contextlib.closing(_receive(transfer, attempts)) as messages:
            yield from map(transfer.chunk, messages)

    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        batches, deadline = Batches(requests, result), self._replicas.deadline()
        for transfer, buffer in batches:
            try:
                self._fill(transfer, buffer, deadline)
            except TensorgenError as error:
                batches.fail(error)

    def _fill(self, transfer: Transfer, buffer: NDArray[np.uint8], deadline: float | None) -> bytes | None:
        _fill(transfer, buffer, Attempts(self._replicas, transfer.method, deadline))
        return transfer.next_state

    def _fill_in_parts(self, transfer: Transfer, buffer: NDArray[np.uint8], deadline: float | None) -> bytes | None:
        changed = threading.Event()
        split = Split(transfer, self._replicas, deadline, changed.set)
        with contextlib.closing(split), contextlib.ExitStack() as stack:
            while not split.is_complete:
                for part in split.new_parts():
                    helper = stack.enter_context(contextlib.closing(Helpers(1, "tensorgen-part")))
                    stack.callback(part.stop)
                    helper.submit(functools.partial(_fill_part, part, buffer))
                changed.wait(POLL_SECONDS)
                changed.clear()
            return split.next_state


def _fill(transfer: Transfer, buffer: NDArray[np.uint8], attempts: Attempts) -> None:
    for data in _receive(transfer, attempts):
        transfer.store(data, buffer)


def _fill_part(part: Part, buffer: NDArray[np.uint8]) -> None:
    try:
        with contextlib.closing(_receive(part.transfer, part, part.stopped.wait)) as messages:
            for data in messages:
                part.transfer.store(data, buffer)
                if not part.advance(part.answer.initial_metadata()):
                    break
        part.finish()
    except Exception as error:
        part.finish(error)


def _ask(attempts: Attempts, request: bytes, on_failure: Callable[[], None] = lambda: None) -> bytes:
    """Returns the response of a unary method."""
    while True:
        try:
            with fork_gate:
                answer: bytes = attempts.call(request)
            return answer
        except (grpc.RpcError, ValueError) as exception:
            if (failure := attempts.failure_of(exception)) is None:
                raise
        on_failure()
        time.sleep(attempts.delay_after(failure))


def _receive(
    transfer: Transfer, attempts: Attempts, sleep: Callable[[float], object] = time.sleep
) -> Generator[memoryview, None, None]:
    """Yields the data of each message, over as many attempts as it takes."""
    if transfer.is_unary:
        yield transfer.accept_whole(_ask(attempts, transfer.begin_attempt()))
        return
    while True:
        try:
            with fork_gate:
                answer = attempts.call(transfer.begin_attempt())
            try:  # no loop variable, which would keep a message alive while the generator is suspended
                yield from map(transfer.accept, iter(functools.partial(_next_message, answer), None))
            finally:
                answer.cancel()
            return transfer.check_whole()
        except (grpc.RpcError, ValueError) as exception:
            if (failure := attempts.failure_of(exception)) is None:
                raise
            exception.__traceback__ = None  # the exception is also the call object, so this breaks a reference cycle
        sleep(attempts.delay_after(failure, transfer.received))


def _next_message(answer: Iterator[bytes]) -> bytes | None:
    with fork_gate:
        return next(answer, None)
