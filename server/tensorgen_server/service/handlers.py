"""The methods of TensorService. A request is admitted, read, planned, filled and sent."""

from __future__ import annotations

import functools
from typing import Any

import grpc

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, Unavailable
from tensorgen.values.requests import CHUNK_BYTES, DeviceInfo
from tensorgen.wire import encode
from tensorgen.wire.schema import AVOID, ONE_MESSAGE, REQUESTS, SERVICE, UNARY, UNTIL
from tensorgen_server.engine.at_once import AtOnce
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Order
from tensorgen_server.engine.workers import Workers
from tensorgen_server.service.calls import Call, Calls, is_sdk
from tensorgen_server.service.lingering import Lingering
from tensorgen_server.service.receiving import Requests, TinyRequests, no_request
from tensorgen_server.service.repeats import Repeats
from tensorgen_server.service.requests import read_short
from tensorgen_server.service.responses import Responses, whole_response
from tensorgen_server.service.stalls import Watch

_UNPARTED = (*UNARY, "Batch")
_BATCH, _FETCH = f"/{SERVICE}/Batch", f"/{SERVICE}/Fetch"


class _Methods(grpc.GenericRpcHandler):
    """Serves an answer of one message as a unary call or as a stream, which look the same on the wire.

    grpcio sends a stream's last message and its status apart, which takes a small call an eighth longer. But only a
    stream can linger, which a stock client's Fetch needs on a slow link. The choice is made without knowing the peer.
    """

    def __init__(
        self, methods: dict[str, Any], unary_batch: Any, stock_fetch: Any, streamed_fetch: Any, lingering: Lingering
    ) -> None:
        self._methods, self._unary_batch, self._lingering = methods, unary_batch, lingering
        self._stock_fetch, self._streamed_fetch = stock_fetch, streamed_fetch

    def service(self, details: Any) -> Any:
        method = details.method
        if method == _BATCH and ONE_MESSAGE in details.invocation_metadata:
            return self._unary_batch
        if method == _FETCH and not is_sdk(details.invocation_metadata):
            return self._streamed_fetch if self._lingering.holds_fetches else self._stock_fetch
        return self._methods.get(method)


class TensorService:
    """Takes and returns serialised messages, so that it can refuse any bytes itself and frame answers by hand."""

    def __init__(
        self,
        engine: Engine,
        workers: Workers,
        calls: Calls,
        requests: Requests,
        tiny: TinyRequests,
        lingering: Lingering,
    ) -> None:
        self._engine, self._workers, self._calls, self._lingering = engine, workers, calls, lingering
        self._requests, self._tiny_requests, self._stalls = requests, tiny, requests.stalls
        self._at_once, self._streams = AtOnce(engine), engine.limits.streams
        self._repeats = Repeats(self._at_once)
        self._listed, self._listing = list[DeviceInfo](), b""
        self._most_request_bytes = engine.limits.settings.max_request_bytes

    def handler(self) -> grpc.GenericRpcHandler:
        """The table of methods."""
        methods = {f"/{SERVICE}/{name}": self._method(name, is_unary=name in UNARY) for name in REQUESTS}
        return _Methods(
            methods,
            self._method("Batch", is_unary=True),
            grpc.stream_unary_rpc_method_handler(self._calls.serving("Fetch", self._stock_fetch)),
            grpc.stream_stream_rpc_method_handler(self._calls.serving("Fetch", self._streamed_fetch)),
            self._lingering,
        )

    def _method(self, name: str, is_unary: bool) -> Any:
        if not is_unary:
            return grpc.stream_stream_rpc_method_handler(self._calls.serving(name, self._stream))
        serve = self._list_devices if name == "ListDevices" else functools.partial(self._answer, True)
        return grpc.stream_unary_rpc_method_handler(self._calls.serving(name, serve))

    async def _list_devices(self, call: Call) -> bytes:
        await self._tiny_requests.receive(call)
        if (devices := self._engine.describe()) != self._listed:
            self._listed = devices
            self._listing = pb.ListDevicesResponse(devices=map(encode.device, devices)).SerializeToString()
        return self._listing

    async def _stream(self, call: Call) -> None:
        await self._answer(False, call)
        if self._lingering.is_needed:
            await self._lingering.wait(call)

    async def _stock_fetch(self, call: Call) -> bytes | None:
        message = await self._answer(True, call)
        self._lingering.note_fetch(call)
        return message

    async def _streamed_fetch(self, call: Call) -> None:
        await self._answer(False, call)
        self._lingering.note_fetch(call)
        await self._lingering.wait(call)

    async def _answer(self, is_unary: bool, call: Call) -> bytes | None:
        """Gives back what the call took, however it ends. A unary call returns its message."""
        until = None if call.method in _UNPARTED else _end_of_part(call)
        self._streams.check(1)
        try:
            if (raw := await self._requests.receive(call)) is None:
                raise no_request()
        except BaseException:
            with self._stalls.watch(call):  # which a late request has
                raise
        order, message = self._first_step(call, raw, is_part=until is not None)
        if message and is_unary and self._stalls.let_go(len(message)):  # before another could want its slot
            call.sent = len(message)
            return message
        with self._stalls.watch(call) as watch:
            watch.end_wait()
            watch.reservation.take_slot()
            if message:
                return await _send(call, watch, message, is_unary)
            responses = Responses(self._engine, self._workers, watch.reservation)
            watch.release = responses.close
            responses.take_request(order or raw)
            del order, raw
            await responses.plan(call)
            if is_unary and responses.left > CHUNK_BYTES:
                raise InvalidArgument.about(*ONE_MESSAGE, f"none for a result of over {CHUNK_BYTES:,} bytes")
            if until is not None:
                watch.begin_wait(1)  # a message too small to count, and no request
                await responses.introduce()
                watch.end_wait()
            responses.begin()
            while True:  # each message is made while the one before it is on the wire
                message, is_last = await responses.take(until)
                if is_last:
                    return await _send(call, watch, message, is_unary)
                responses.begin()
                await _send(call, watch, message, is_unary)

    def _first_step(self, call: Call, raw: bytes, is_part: bool) -> tuple[Order | None, bytes | None]:
        """Of a short request that was prompt, its order; and the whole response, if that too is one step."""
        if len(raw) > self._most_request_bytes or call.watch is not None:
            return None, None
        if not is_part and (message := self._repeats.answer(call, raw)):
            return None, message
        if (order := read_short(call.method, raw)) is None or is_part:
            return order, None
        if (message := whole_response(self._at_once, call, order)) and not order.is_batch:
            self._repeats.offer(call, raw, order.items[0])
        return order, message


async def _send(call: Call, watch: Watch, message: bytes, is_unary: bool) -> bytes | None:
    """Writes a stream's message, and returns a unary call's, which gRPC sends once the handler has ended."""
    if is_unary:
        watch.unread = call.sent = len(message)
        return message
    watch.begin_wait(len(message))
    await call.context.write(message)
    call.sent += len(message)
    watch.end_wait()
    return None


def _end_of_part(call: Call) -> int | None:
    """The offset at which a call for one part of a result may end. One that is meant for another replica raises."""
    if not (until := call.given(UNTIL)):
        return None
    if not (until.isdecimal() and len(until) < 20):
        raise InvalidArgument.about(UNTIL, until, "an offset in bytes")
    if call.replica in call.given(AVOID):
        call.is_reported = False
        raise Unavailable("this replica has another part of the result", field=AVOID)
    return int(until)
