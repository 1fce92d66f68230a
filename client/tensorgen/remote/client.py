"""The blocking client."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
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
from tensorgen.remote.attempts import Attempts
from tensorgen.remote.forking import fork_gate
from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.parts import Part
from tensorgen.remote.replicas import Replicas
from tensorgen.remote.split import LOOK_SECONDS, Split, is_worth_splitting
from tensorgen.remote.transfer import Transfer, batch_transfers
from tensorgen.values.arguments import Array
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import DeviceInfo, Header, Request
from tensorgen.wire import decode


@runs_eagerly("__init__", "devices", "close")
class Client(BaseClient):
    """A client of one server, a DNS name or a list of replicas. It is thread-safe, and can be pickled and forked.

    `timeout` bounds each call, in seconds, retries included. `tls` is a `Tls`, or True to trust the public
    authorities. A broken stream resumes at its offset on the next replica, as `retry` says.

    The bearer token is `token`, or the first line of `token_file`, which is read for each call, or else the variable
    `TENSORGEN_TOKEN`. A pickle of the client holds `token`.
    """

    def __init__(
        self,
        target: str | Sequence[str] = "localhost:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        tls: Tls | bool | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._replicas = Replicas(target, timeout, token, tls, retry, asynchronous=False, token_file=token_file)
        self._replicas.check_credentials()

    def _without_secrets(self) -> Client:
        twin = copy.copy(self)
        twin._replicas = self._replicas.without_secrets()
        return twin

    def devices(self) -> list[DeviceInfo]:
        return decode.devices(_ask(self._attempts("ListDevices"), b""))

    def close(self) -> None:
        for channel in self._replicas.release():
            channel.close()

    def _close_stale(self) -> None:
        for channel in self._replicas.release_stale():
            with fork_gate:
                channel.close()

    def _attempts(self, method: str) -> Attempts:
        self._close_stale()
        return Attempts(self._replicas, method)

    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        result, transfer = Result(request, out), Transfer.of(request)
        if transfer.is_unary:
            raw = _ask(self._attempts(transfer.method), transfer.begin_attempt())
            transfer.store(transfer.accept_whole(raw), result.buffer)
            return result.finish(), transfer.next_state
        fill = self._fill_in_parts if is_worth_splitting(transfer, self._replicas) else self._fill
        next_state = fill(transfer, result.buffer)
        return result.finish(), next_state

    def _stream(self, request: Request) -> Stream:
        return Stream(self._chunks(Transfer.of(request)))

    def _chunks(self, transfer: Transfer) -> Generator[tuple[Header, Array], None, None]:
        with contextlib.closing(_receive(transfer, self._attempts(transfer.method))) as messages:
            yield from map(transfer.chunk, messages)

    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        for first, transfer, buffer in batch_transfers(requests, result):
            try:
                self._fill(transfer, buffer)
            except TensorgenError as error:
                raise (error if error.position is None else error.in_batch(first + error.position)) from None

    def _fill(self, transfer: Transfer, buffer: NDArray[np.uint8]) -> bytes | None:
        for data in _receive(transfer, self._attempts(transfer.method)):
            transfer.store(data, buffer)
        return transfer.next_state

    def _fill_in_parts(self, transfer: Transfer, buffer: NDArray[np.uint8]) -> bytes | None:
        self._close_stale()
        changed = threading.Event()
        split = Split(transfer, self._replicas, changed.set)
        with contextlib.ExitStack() as stack:
            while not split.is_whole:
                for part in split.new_parts():
                    helper = stack.enter_context(contextlib.closing(Helpers(1, "tensorgen-part")))
                    stack.callback(part.stop)
                    helper.submit(functools.partial(_fill_part, part, buffer))
                changed.wait(LOOK_SECONDS)
                changed.clear()
        return split.next_state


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


def _ask(attempts: Attempts, request: bytes) -> bytes:
    """The answer of a unary method."""
    while True:
        try:
            with fork_gate:
                answer: bytes = attempts.call(request)
            return answer
        except grpc.RpcError as failure:
            time.sleep(attempts.delay_after(failure))


def _receive(
    transfer: Transfer, attempts: Attempts, sleep: Callable[[float], object] = time.sleep
) -> Generator[memoryview, None, None]:
    if transfer.is_unary:
        yield transfer.accept_whole(_ask(attempts, transfer.begin_attempt()))
        return
    while True:
        try:
            with fork_gate:
                answer = attempts.call(transfer.begin_attempt(), transfer.hints)
            try:  # with no variable that would keep a message while its reader is away
                yield from map(transfer.accept, iter(functools.partial(_next_message, answer), None))
            finally:
                answer.cancel()
            return transfer.check_whole()
        except grpc.RpcError as failure:
            sleep(attempts.delay_after(failure, transfer.received))


def _next_message(answer: Iterator[bytes]) -> bytes | None:
    with fork_gate:
        return next(answer, None)
