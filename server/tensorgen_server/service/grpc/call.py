"""A call over gRPC: how its request is received, and how its messages and its status are sent."""

from __future__ import annotations

import asyncio
import contextlib
import urllib.parse
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.values.steps import Steps
from tensorgen.wire import encode, frames
from tensorgen.wire.schema import REPLICA, UNARY
from tensorgen_server.engine.plan import Order
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.grpc import compression
from tensorgen_server.service.grpc.errors import trailers_of
from tensorgen_server.service.grpc.receiver import Receiver
from tensorgen_server.service.grpc.requests import COPIES, decode_order
from tensorgen_server.service.stalls import SMALL_MESSAGE_BYTES


def _host_and_port(peer: str) -> tuple[str, int | None]:
    """Reads gRPC's name for a client, such as `ipv4:10.0.0.1:5000`."""
    if not peer.startswith("ipv"):
        return "", None
    host, _, port = peer[5:].rpartition(":")
    return urllib.parse.unquote(host).strip("[]"), int(port)


class GrpcCall(Call):
    """A gRPC call. It handles serialised messages, so that it can refuse malformed bytes with a clear error."""

    protocol = "grpc"
    disconnects = asyncio.CancelledError, grpc.aio.BaseError

    response: bytes | None = None
    """The message of a unary method. gRPC sends it together with the status, once the handler has returned."""
    _has_sent_headers = False
    _sending_headers: asyncio.Future[None] | None = None
    _aborting: asyncio.Future[None] | None = None

    def __init__(self, method: str, context: Any, calls: Calls, reader: Receiver) -> None:
        super().__init__(
            method, dict(context.invocation_metadata() or ()), calls.engine, *_host_and_port(context.peer())
        )
        self.context = context
        self.reader = reader
        self._calls = calls
        self._headers: list[pb.TensorHeader] = []

    async def run(self, serve: Callable[[GrpcCall], Awaitable[None]]) -> bytes | None:
        """Serves the call, turns an exception into its status, and reports and releases it however it ends."""
        calls = self._calls
        try:
            await calls.run(self, serve)
        finally:
            if self.response is not None and len(self.response) > SMALL_MESSAGE_BYTES:
                calls.allow_eviction(self, len(self.response))
                self.context.add_done_callback(lambda _: calls.release(self))
            else:
                calls.release(self)
        if self.error is not None:
            await self.abort(self.error)
        response, self.response = self.response, None
        return response

    def is_late(self) -> bool:
        remaining = self.context.time_remaining()
        return remaining is not None and remaining < 0.05  # its own timer may fire just before ours

    def subject(self) -> str:
        return b"".join(self.context.auth_context().get("x509_subject", ())).decode(errors="backslashreplace")

    def skip_report(self) -> None:
        """Keeps the call out of logs, metrics and traces."""
        self._calls.active.remove(self)

    async def receive(self) -> Steps[Order]:
        raw = await self.reader.read(self.context, self._reserve_for_any_request)
        if raw is None:
            raise InvalidArgument.about("request", None, "one message")
        if compression.is_compressed(raw):
            self._reserve_for(len(raw) * compression.MAX_INFLATION)
            raw = await asyncio.to_thread(compression.inflate, raw, self.reservation.limits.settings.max_request_bytes)
        return decode_order(self, raw)

    def _reserve_for(self, max_bytes: int) -> None:
        limits = self.reservation.limits
        nbytes = min(max_bytes, limits.settings.max_request_bytes)
        self.reservation.hold_request(min(COPIES * nbytes, limits.memory.limit))

    def _reserve_for_any_request(self) -> None:
        try:
            self._reserve_for(self.reservation.limits.settings.max_request_bytes)
        except ResourceExhausted as error:
            self.abort(error)

    def describe(self, order: Order) -> Steps[None]:
        for item, device in zip(order.items, self.task.devices, strict=True):
            self._headers.append(encode.header(item.member(0), device.name))
            yield

    def encode(self, offset: int, data: memoryview) -> bytes:
        headers, self._headers = self._headers, []
        if self.method == "Batch":
            return frames.serialise(pb.BatchResponse(headers=headers, offset=offset), data)
        state = self.task.next_state
        message = pb.FetchResponse(  # every operation's response has the same fields
            header=headers[0] if headers else None,
            next_state=None if state is None else encode.next_state(state),
            offset=offset,
        )
        return frames.serialise(message, data)

    async def send(self, message: bytes) -> None:
        if self.until is not None:  # the SDK reads the replica's name from the headers of a part
            self.keep_alive()
        await self._finish_headers()
        if self.method in UNARY:
            self.response = message
        else:
            await self.context.write(message)

    def keep_alive(self) -> None:
        """Sends the HTTP headers. nginx counts gRPC's pings as activity only after it has seen them."""
        if not self._has_sent_headers:
            self._has_sent_headers = True
            self._sending_headers = asyncio.ensure_future(self._send_headers())

    async def _send_headers(self) -> None:
        with contextlib.suppress(grpc.aio.BaseError):  # the client has gone
            await self.context.send_initial_metadata([(REPLICA, self._calls.replica)])

    async def _finish_headers(self) -> None:
        """Waits for the headers to be sent. Call it before a message or a status, or those send a second set."""
        self._has_sent_headers = True
        if self._sending_headers is not None:
            await asyncio.shield(self._sending_headers)

    def evict(self, error: TensorgenError, is_sending: bool) -> None:
        self.fail(error)
        if not is_sending:  # gRPC cannot take back a message, so the status must follow it
            self.abort(error)

    def abort(self, error: TensorgenError) -> asyncio.Future[None]:
        """Fails the call and starts to send its status, which ends a pending `receive`."""
        self.fail(error)
        self._aborting = self._aborting or asyncio.ensure_future(self._send_status())
        return self._aborting

    async def _send_status(self) -> None:
        await self._finish_headers()
        try:
            await self.context.abort(grpc.StatusCode[self.code], self.problem, trailers_of(self, self._calls.replica))
        except grpc.aio.BaseError as aborted:  # abort() raises even when it succeeds
            # gRPC keeps this exception. With our frames it would make a cycle that holds the whole call.
            aborted.__traceback__ = None
