"""The methods of TensorService: from a request's bytes to a production, and from that to messages."""

from __future__ import annotations

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire import decode, encode
from tensorgen.wire.schema import OPERATIONS, SERVICE
from tensorgen_server.backends.registry import Registry
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.responses import Responses
from tensorgen_server.settings import Settings
from tensorgen_server.workers.limits import Limits, exceeded
from tensorgen_server.workers.production import Production
from tensorgen_server.workers.worker import Turn, Worker

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

_LIGHT_BYTES, _LIGHT_ITEMS = 8192, 16
"""Requests up to this size are checked on the event loop; larger ones would keep health checks waiting."""

PLANNER = "planner"


class _Prepared(NamedTuple):
    production: Production
    headers: list[pb.TensorHeader]


class TensorService:
    """Takes and returns serialised messages, so that it can refuse any bytes itself and frame answers by hand."""

    def __init__(self, settings: Settings, registry: Registry, limits: Limits, calls: Calls) -> None:
        self._settings, self._registry, self._limits, self._calls = settings, registry, limits, calls
        names = [PLANNER, *(device.name for device in registry.healthy())]
        self.workers = {name: Worker(name, settings.max_streams) for name in names}

    def handler(self) -> grpc.GenericRpcHandler:
        """The table of methods."""
        unary, streaming = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
        methods: dict[str, Any] = {
            name: streaming(self._calls.serving(name, functools.partial(self._generate, name, self._send_all)))
            for name in (*map(str.capitalize, OPERATIONS), "Batch")
        }
        methods["Fetch"] = unary(
            self._calls.serving("Fetch", functools.partial(self._generate, "Fetch", self._send_one))
        )
        methods["ListDevices"] = unary(self._calls.serving("ListDevices", self._list_devices))
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _list_devices(self, *_: object) -> bytes:
        devices = self._registry.describe(self._settings.device)
        return pb.ListDevicesResponse(devices=map(encode.device, devices)).SerializeToString()

    async def _generate(
        self, method: str, send: Callable[..., Awaitable[bytes | None]], raw: bytes, context: _Context, call: Call
    ) -> bytes | None:
        self._limits.check("max_request_bytes", len(raw), "the request has {:,} bytes")
        turn, prepared = Turn(), list[_Prepared]()  # a list, since a planning thread may finish after a cancellation

        def clean_up() -> None:
            for production, _ in prepared:
                production.close()
            self._limits.streams.give_back(1)

        self._limits.streams.take(1)
        try:
            message = _parse(method, raw)
            if len(raw) <= _LIGHT_BYTES and (method != "Batch" or len(message.items) <= _LIGHT_ITEMS):
                prepared.append(self._prepare(method, message, call))
            else:
                await self.workers[PLANNER].run(turn, lambda: prepared.append(self._prepare(method, message, call)))
            production, headers = prepared[0]
            call.device = production.device.name
            return await send(Responses(production, headers, self.workers, turn), context, call)
        finally:
            turn.afterwards(clean_up)

    def _prepare(self, method: str, message: Any, call: Call) -> _Prepared:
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
        firsts = itertools.accumulate(map(len, families), initial=0)
        leaders = zip(families, firsts, strict=False)
        return _Prepared(
            production, [encode.header(family[0], production.device_of(at).name) for family, at in leaders]
        )

    async def _send_one(self, responses: Responses, _: _Context, call: Call) -> bytes:
        message = await responses.next()
        call.sent += len(message)
        return message

    async def _send_all(self, responses: Responses, context: _Context, call: Call) -> None:
        """Makes each message while the one before it is on the wire."""
        message, timeout = await responses.next(), self._settings.stall_timeout or None
        while True:
            following = None if responses.is_complete else asyncio.ensure_future(responses.next())
            try:
                await asyncio.wait_for(context.write(message), timeout)
                call.sent += len(message)
                if following is None:
                    return
                message = await following
            except asyncio.TimeoutError:
                raise exceeded("stall_timeout", timeout or 0, "the reader left a message unread") from None
            finally:
                if following is not None and not following.cancel() and not following.cancelled():
                    following.exception()  # marks it as seen


def _parse(method: str, raw: bytes) -> Any:
    try:
        return getattr(pb, f"{method}Request").FromString(raw)
    except (DecodeError, UnicodeDecodeError):
        raise InvalidArgument.about("request", raw[:16], f"a serialised {method}Request") from None
