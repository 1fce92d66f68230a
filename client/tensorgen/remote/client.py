"""The blocking client."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from tensorgen.api.blocking import BaseClient
from tensorgen.api.streams import Stream
from tensorgen.arrays.results import BatchResult, Result
from tensorgen.remote.attempts import Attempts
from tensorgen.remote.forking import fork_gate
from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.replicas import Replicas
from tensorgen.remote.transfer import Transfer, batch_transfers
from tensorgen.values.arguments import Array
from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import DeviceInfo, Request
from tensorgen.wire import decode


class Client(BaseClient):
    """A client of one server, a DNS name or a list of replicas. It is thread-safe, and can be pickled and forked.

    `timeout` bounds each call, in seconds, retries included. `token` is sent as a bearer token. `tls` is a `Tls`, or
    True to trust the public authorities. A broken stream resumes at its offset on the next replica, as `retry` says.
    """

    def __init__(
        self,
        target: str | Sequence[str] = "localhost:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        tls: Tls | bool | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._replicas = Replicas(target, timeout, token, tls, retry, asynchronous=False)

    def devices(self) -> list[DeviceInfo]:
        attempts = Attempts(self._replicas, "ListDevices")
        while True:
            try:
                with fork_gate:
                    return decode.devices(attempts.call(b""))
            except grpc.RpcError as failure:
                time.sleep(attempts.delay_after(failure))

    def close(self) -> None:
        for channel in self._replicas.release():
            channel.close()

    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        result, transfer = Result(request, out), Transfer.of(request)
        self._fill(transfer, result.buffer)
        return result.finish(), transfer.next_state

    def _stream(self, request: Request) -> Stream:
        transfer = Transfer.of(request)
        return Stream(transfer.chunk(data) for data in self._receive(transfer))

    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        for first, transfer, buffer in batch_transfers(requests, result):
            try:
                self._fill(transfer, buffer)
            except TensorgenError as error:
                raise (error if error.position is None else error.in_batch(first + error.position)) from None

    def _fill(self, transfer: Transfer, buffer: NDArray[np.uint8]) -> None:
        for data in self._receive(transfer):
            transfer.store(data, buffer)

    def _receive(self, transfer: Transfer) -> Generator[memoryview, None, None]:
        attempts = Attempts(self._replicas, transfer.method)
        while True:
            try:
                with fork_gate:
                    answer = attempts.call(transfer.begin_attempt())
                if transfer.is_unary:
                    yield transfer.accept(answer)
                else:
                    try:
                        while (raw := _next_message(answer)) is not None:
                            yield transfer.accept(raw)
                    finally:
                        answer.cancel()
                return transfer.check_whole()
            except grpc.RpcError as failure:
                time.sleep(attempts.delay_after(failure, transfer.received))


def _next_message(answer: Iterator[bytes]) -> bytes | None:
    with fork_gate:
        return next(answer, None)
