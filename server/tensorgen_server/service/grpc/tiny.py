"""Limits the request size of the methods that need only a few bytes: health, reflection and ListDevices."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator
from typing import Any

from google.protobuf.message import DecodeError

from tensorgen.values.errors import InvalidArgument, Unavailable
from tensorgen_server.service.grpc.call import GrpcCall
from tensorgen_server.service.grpc.compression import inflate, is_compressed

_MAX_BYTES = 4096


async def _requests(call: GrpcCall, deserialise: Any) -> AsyncIterator[Any]:
    """Yields a call's messages. It reserves no memory, so a late one is refused if others are waiting."""
    late = Unavailable("the request was slow to arrive, and others were waiting")
    while (raw := await call.reader.read(call.context, lambda: call.abort(late))) is not None:
        raw = inflate(raw, _MAX_BYTES) if is_compressed(raw) and len(raw) <= _MAX_BYTES else raw
        if len(raw) > _MAX_BYTES:
            raise InvalidArgument.about("request", f"{len(raw):,} bytes or more", f"at most {_MAX_BYTES:,}")
        try:
            yield deserialise(raw)
        except DecodeError:
            raise InvalidArgument.about("request", raw[:16], "a serialised request of this method") from None


async def only_request(call: GrpcCall, deserialise: Any = bytes) -> Any:
    """Returns the request of a method that takes one."""
    async for request in _requests(call, deserialise):
        return request
    raise InvalidArgument.about("request", None, "one message")


async def serve_standard(handler: Any, call: GrpcCall) -> None:
    """Runs the handler of health or reflection, which would itself neither limit nor decompress a request."""
    call.skip_report()
    if handler.request_streaming:
        request = _requests(call, handler.request_deserializer)
    else:
        request = await only_request(call, handler.request_deserializer)
    result = (handler.unary_unary or handler.unary_stream or handler.stream_stream)(request, call.context)
    if inspect.isasyncgen(result):
        async for response in result:
            await call.context.write(response)
    elif (response := await result) is not None:
        await call.context.write(response)
