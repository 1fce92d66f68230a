"""The methods of TensorService: from a request's bytes to a production, and from that to messages."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire import decode, encode
from tensorgen.wire.schema import REQUESTS, SERVICE, UNARY
from tensorgen_server.backends.registry import Registry
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.responses import OneResponse, Responses
from tensorgen_server.service.shortcut import Shortcut
from tensorgen_server.service.stalls import StallWatch
from tensorgen_server.settings import Settings
from tensorgen_server.workers.limits import Limits
from tensorgen_server.workers.production import Production
from tensorgen_server.workers.worker import Turn, Worker

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

_LIGHT_BYTES, _LIGHT_ITEMS = 8192, 16
"""Requests up to this size are checked on the event loop; larger ones would keep health checks waiting."""

PLANNER = "planner"


class TensorService:
    """Takes and returns serialised messages, so that it can refuse any bytes itself and frame answers by hand."""

    def __init__(self, settings: Settings, registry: Registry, limits: Limits, calls: Calls) -> None:
        self._settings, self._registry, self._limits, self._calls = settings, registry, limits, calls
        shortcut = Shortcut(settings, registry)
        self._shortcuts: dict[str, Callable[[Any], tuple[str, bytes] | None]]
        self._shortcuts = {"Fetch": shortcut.fetch, "Batch": shortcut.batch}
        names = [PLANNER, *(device.name for device in registry.healthy())]
        self.workers = {name: Worker(name, settings.max_streams) for name in names}

    def handler(self) -> grpc.GenericRpcHandler:
        """The table of methods."""
        methods: dict[str, Any] = {}
        for name in REQUESTS:
            kind = grpc.unary_unary_rpc_method_handler if name in UNARY else grpc.unary_stream_rpc_method_handler
            methods[name] = kind(
                self._calls.serving(name, self._list_devices if name == "ListDevices" else self._answer)
            )
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _list_devices(self, *_: object) -> bytes:
        devices = self._registry.describe(self._settings.device)
        return pb.ListDevicesResponse(devices=map(encode.device, devices)).SerializeToString()

    async def _answer(self, raw: bytes, context: _Context, call: Call) -> bytes | None:
        """Admits a call, and gives back what it took however it ends. Only Fetch returns its message."""
        self._limits.check("max_request_bytes", len(raw), "the request has {:,} bytes")
        request, shortcut = _parse(call.method, raw), self._shortcuts.get(call.method)
        answer = shortcut(request) if shortcut and self._limits.streams.has_room else None
        if answer is not None:
            (call.operation, message), call.device = answer, self._registry.host.name
            if call.method == "Fetch":  # over before any other call could want its slot
                call.sent = len(message)
                return message
        turn = Turn()
        self._limits.streams.take(1)
        try:
            responses = await self._plan(request, len(raw), turn, call) if answer is None else OneResponse(message)
            del request  # a long list of indices is in the selection by now
            responses.begin()
            if call.method != "Fetch":
                await self._stream(responses, context, call)
                return None
            message = await responses.take()
            call.sent = len(message)
            return message
        finally:
            turn.end(lambda: self._limits.streams.give_back(1))

    async def _plan(self, request: Any, size: int, turn: Turn, call: Call) -> Responses:
        if size <= _LIGHT_BYTES and (call.method != "Batch" or len(request.items) <= _LIGHT_ITEMS):
            return self._prepare(request, turn, call)
        prepared: list[Responses] = []
        self.workers[PLANNER].check_room()
        turn.start(self.workers[PLANNER], lambda: prepared.append(self._prepare(request, turn, call)))
        await turn.finish()
        return prepared[0]

    def _prepare(self, message: Any, turn: Turn, call: Call) -> Responses:
        method = call.method
        if method == "Batch":
            families, offset = decode.batch_requests(message), message.offset
        elif method == "Fetch":
            request, offset = decode.held_request(message)
            families, call.operation = [[request]], request.recipe.operation
            if request.nbytes - offset > CHUNK_BYTES:
                problem = f"Fetch returns at most {CHUNK_BYTES:,} bytes, not {request.nbytes:,}: use a streaming call"
                raise ResourceExhausted(problem, field="shape")
        else:
            families, offset = [[decode.request(method.lower(), message)]], message.offset
        requests = [request for family in families for request in family]
        production = Production(
            self._registry, self._limits, requests, self._settings.device, offset, method == "Batch"
        )
        turn.production, call.device = production, production.device.name
        leaders = zip(families, itertools.accumulate(map(len, families), initial=0), strict=False)
        headers = [encode.header(family[0], production.device_of(at).name) for family, at in leaders]
        return Responses(production, headers, self.workers, turn)

    async def _stream(self, responses: Responses | OneResponse, context: _Context, call: Call) -> None:
        """Makes each message while the one before it is on the wire."""
        with StallWatch(self._settings.stall_timeout) as watch:
            is_last = False
            while not is_last:
                message, is_last = await responses.take(), responses.is_complete
                if not is_last:
                    responses.begin()
                await watch.write(context, message)
                call.sent += len(message)


def _parse(method: str, raw: bytes) -> Any:
    try:
        return REQUESTS[method].FromString(raw)
    except (DecodeError, UnicodeDecodeError):
        raise InvalidArgument.about("request", raw[:16], f"a serialised {method}Request") from None
