"""The methods of TensorService. A request is admitted, read, planned, filled and sent."""

from __future__ import annotations

from typing import Any

import grpc

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, Unavailable
from tensorgen.wire import encode
from tensorgen.wire.schema import AVOID, REQUESTS, SERVICE, UNARY, UNTIL
from tensorgen_server.engine.at_once import AtOnce
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Order
from tensorgen_server.engine.workers import Workers
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.receiving import Requests, TinyRequests, no_request
from tensorgen_server.service.repeats import Repeats
from tensorgen_server.service.requests import SHORT_BYTES, read_short
from tensorgen_server.service.responses import Responses, whole_response
from tensorgen_server.service.stalls import Watch

_UNPARTED = (*UNARY, "Batch")


class TensorService:
    """Takes and returns serialised messages, so that it can refuse any bytes itself and frame answers by hand."""

    def __init__(self, engine: Engine, workers: Workers, calls: Calls, requests: Requests, tiny: TinyRequests) -> None:
        self._engine, self._workers, self._calls = engine, workers, calls
        self._requests, self._tiny_requests = requests, tiny
        self._at_once, self._streams = AtOnce(engine), engine.limits.streams
        self._repeats = Repeats(self._at_once)
        self._short_bytes = min(SHORT_BYTES, engine.limits.settings.max_request_bytes)

    def handler(self) -> grpc.GenericRpcHandler:
        """The table of methods."""
        methods: dict[str, Any] = {}
        for name in REQUESTS:
            kind = grpc.stream_unary_rpc_method_handler if name in UNARY else grpc.stream_stream_rpc_method_handler
            serve = self._list_devices if name == "ListDevices" else self._answer
            methods[name] = kind(self._calls.serving(name, serve))
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _list_devices(self, call: Call) -> bytes:
        await self._tiny_requests.receive(call)
        return pb.ListDevicesResponse(devices=map(encode.device, self._engine.describe())).SerializeToString()

    async def _answer(self, call: Call) -> bytes | None:
        """Gives back what the call took, however it ends. A unary call returns its message."""
        until = None if call.method in _UNPARTED else _end_of_part(call)
        self._streams.check(1)
        with self._requests.watch(call) as watch:
            raw = await self._requests.receive(call, watch)
            if raw is None:
                raise no_request()
            watch.end_wait()
            order, message = self._first_step(call, raw, is_part=until is not None)
            if message and call.method in UNARY and watch.let_go(len(message)):  # before another could want its slot
                call.sent = len(message)
                return message
            watch.reservation.take_slot()
            if order or message:
                watch.reservation.hold_request(0)  # which was admitted as the largest, if it came late
            if message:
                return await _send(call, watch, message)
            responses = Responses(self._engine, self._workers, watch.reservation)
            watch.release = responses.close
            responses.take_request(order or raw)
            del order, raw
            await responses.plan(call)
            if until is not None:
                watch.begin_wait(1)  # a message too small to count, and no request
                await responses.introduce()
                watch.end_wait()
            responses.begin()
            while True:  # each message is made while the one before it is on the wire
                message, is_last = await responses.take(until)
                if is_last:
                    return await _send(call, watch, message)
                responses.begin()
                await _send(call, watch, message)

    def _first_step(self, call: Call, raw: bytes, is_part: bool) -> tuple[Order | None, bytes | None]:
        """Of a short request, its order; and the whole response, if that too is one step."""
        if len(raw) > self._short_bytes:
            return None, None
        if not is_part and (message := self._repeats.answer(call, raw)):
            return None, message
        if (order := read_short(call.method, raw)) is None or is_part:
            return order, None
        is_known = not order.is_batch and order.items[0].template.is_checked  # and so worth keeping
        if (message := whole_response(self._at_once, call, order)) and is_known:
            self._repeats.keep(call, raw, order.items[0])
        return order, message


async def _send(call: Call, watch: Watch, message: bytes) -> bytes | None:
    """Writes a stream's message, and returns a unary call's, which gRPC sends once the handler has ended."""
    if call.method in UNARY:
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
