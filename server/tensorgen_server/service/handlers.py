"""The methods of TensorService. A request is admitted, read, planned, filled and sent."""

from __future__ import annotations

import functools
from typing import Any

import grpc

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire import encode
from tensorgen.wire.schema import REQUESTS, SERVICE, UNARY
from tensorgen_server.engine.admission import Reservation
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.workers import Workers
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.receiving import Receiver, TinyRequests
from tensorgen_server.service.requests import COPIES
from tensorgen_server.service.responses import Responses
from tensorgen_server.service.stalls import Stalls, Watch
from tensorgen_server.settings import Settings


class TensorService:
    """Takes and returns serialised messages, so that it can refuse any bytes itself and frame answers by hand."""

    def __init__(self, settings: Settings, engine: Engine, workers: Workers, calls: Calls) -> None:
        self._engine, self._limits, self._workers, self._calls = engine, engine.limits, workers, calls
        self._receiver, self._tiny_requests = Receiver(settings.max_streams, self._is_short), TinyRequests()
        self._stalls = Stalls(settings, engine.limits)
        self._largest_request = min(COPIES * settings.max_request_bytes, engine.limits.memory.most)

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
        self._limits.streams.check(1)
        reservation = Reservation(self._limits)
        with Watch(self._stalls, call, reservation) as watch:
            raw = await self._receiver.receive(call, functools.partial(self._admit_late, watch))
            watch.end_wait()
            reservation.take_slot()
            responses = Responses(self._engine, self._workers, reservation)
            watch.release = responses.close
            responses.begin_planning(raw, call)
            del raw
            await responses.planned()
            responses.begin()
            if call.method in UNARY:
                message, _ = await responses.take()
                watch.unread = call.sent = len(message)
                return message
            is_last = False
            while not is_last:  # each message is made while the one before it is on the wire
                message, is_last = await responses.take()
                if not is_last:
                    responses.begin()
                watch.begin_wait(len(message))
                await call.context.write(message)
                watch.end_wait()
                call.sent += len(message)
            return None

    def _is_short(self) -> bool:
        memory = self._limits.memory
        return memory.taken + self._largest_request > memory.most

    def _admit_late(self, watch: Watch) -> bool:
        watch.reservation.hold_request(self._largest_request)
        watch.begin_wait()
        return True
