"""The methods of TensorService, and the request metadata that controls them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from tensorgen import __version__
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import Unavailable
from tensorgen.wire import encode
from tensorgen.wire.schema import AVOID, INSIST, REQUESTS, SDK_AGENT, SERVICE, STOPPING, UNARY, UNTIL
from tensorgen_server.service.calls import Calls
from tensorgen_server.service.grpc.call import GrpcCall
from tensorgen_server.service.grpc.receiver import Receiver
from tensorgen_server.service.grpc.tiny import only_request, serve_standard


class TensorService:
    """Makes the gRPC handlers."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._reader = Receiver()
        self._tiny_reader = Receiver()  # so that health checks do not wait behind large requests

    def handlers(self) -> grpc.GenericRpcHandler:
        """Returns one handler for each method."""
        methods = {name: self._handler(name, self._answer, self._reader) for name in REQUESTS}
        methods["ListDevices"] = self._handler("ListDevices", self._list_devices, self._tiny_reader)
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def bounded(self, handler: Any, needs_token: bool) -> Any:
        """Wraps the handler of health or reflection. Its calls are not logged or counted, and do not delay a drain."""

        async def serve(call: GrpcCall) -> None:
            if needs_token:
                self._calls.authenticate(call)
            await serve_standard(handler, call)

        return self._handler(
            "Reflection" if needs_token else "Health",
            serve,
            self._tiny_reader,
            response_serializer=handler.response_serializer,
        )

    def _handler(self, method: str, serve: Callable[[GrpcCall], Awaitable[None]], reader: Receiver, **more: Any) -> Any:
        async def handle(_: object, context: Any) -> Any:
            return await GrpcCall(method, context, self._calls, reader).run(serve)

        wrap: Any = grpc.stream_unary_rpc_method_handler if method in UNARY else grpc.stream_stream_rpc_method_handler
        return wrap(handle, **more)

    async def _answer(self, call: GrpcCall) -> None:
        self._admit(call)
        call.max_wait = call.asked_wait()
        if call.max_wait is None and _is_sdk(call):
            call.max_wait = 0
        if call.method not in (*UNARY, "Batch"):
            call.until = call.number(UNTIL, "an offset in bytes")
        await self._calls.answer(call)

    async def _list_devices(self, call: GrpcCall) -> None:
        self._admit(call)
        await only_request(call)
        devices = map(encode.device, self._calls.engine.describe())
        await call.send(pb.ListDevicesResponse(devices=devices, version=__version__).SerializeToString())

    def _admit(self, call: GrpcCall) -> None:
        """Checks the token, and may redirect the SDK to another replica. A plain gRPC client would not follow."""
        self._calls.authenticate(call)
        if self._calls.is_draining and _is_sdk(call) and INSIST not in call.metadata:
            raise Unavailable("the server is stopping", field=STOPPING)
        if self._calls.replica in call.metadata.get(AVOID, ""):
            call.skip_report()
            raise Unavailable("this replica has another part of the result, or has refused the call", field=AVOID)


def _is_sdk(call: GrpcCall) -> bool:
    return SDK_AGENT in call.metadata.get("user-agent", "")
