"""Bounds the requests of the methods that need only a few bytes: health, reflection and ListDevices."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from tensorgen.values.errors import InvalidArgument, TensorgenError, Unavailable
from tensorgen_server.service.grpc import errors
from tensorgen_server.service.grpc.receiver import Receiver, inflate, is_compressed
from tensorgen_server.service.telemetry.record import CallRecord

_MAX_BYTES = 4096


async def read_tiny(reader: Receiver, context: Any, call: CallRecord, abort: Callable[[], None]) -> bytes | None:
    """Returns a call's next message, if any. It reserves no memory, so a late one is refused if others are waiting."""

    def refuse() -> None:
        call.fail(Unavailable("the request was slow to arrive, and others were waiting"))
        abort()

    raw = await reader.read(context, refuse)
    if call.error is not None:
        raise call.error
    if raw is not None and is_compressed(raw) and len(raw) <= _MAX_BYTES:
        raw = inflate(raw, _MAX_BYTES)
    if raw is not None and len(raw) > _MAX_BYTES:
        raise InvalidArgument.about("request", f"{len(raw):,} bytes or more", f"at most {_MAX_BYTES:,}")
    return raw


def bounded(handler: Any, reader: Receiver) -> Any:
    """Wraps the handler of a standard service, which would read requests of any size and not inflate them."""

    async def handle(_: object, context: Any) -> Any:
        call = CallRecord("", dict(context.invocation_metadata() or ()))
        aborting: list[asyncio.Future[None]] = []

        def abort() -> None:
            aborting.append(asyncio.ensure_future(errors.abort(context, call)))

        async def requests() -> AsyncIterator[Any]:
            while (raw := await read_tiny(reader, context, call, abort)) is not None:
                yield handler.request_deserializer(raw)

        try:
            return await _serve(handler, requests(), context)
        except DecodeError:
            call.fail(InvalidArgument.about("request", None, "a serialised request of this method"))
        except TensorgenError as error:
            call.fail(error)
        return await (aborting[0] if aborting else errors.abort(context, call))

    wrap: Any = grpc.stream_stream_rpc_method_handler
    if not handler.response_streaming:
        wrap = grpc.stream_unary_rpc_method_handler
    return wrap(handle, response_serializer=handler.response_serializer)


async def _serve(handler: Any, requests: AsyncIterator[Any], context: Any) -> Any:
    request = requests if handler.request_streaming else await anext(requests, None)
    if request is None:
        raise InvalidArgument.about("request", None, "one message")
    result = (handler.unary_unary or handler.unary_stream or handler.stream_stream)(request, context)
    if not inspect.isasyncgen(result):
        return await result
    async for response in result:
        await context.write(response)
    return None
