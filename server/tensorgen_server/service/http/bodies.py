"""Receives and parses the JSON body of a request in bounded memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from aiohttp import web

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.service.http.errors import Refusal

_T = TypeVar("_T")

_MAX_BRACKETS = 2**14
"""Far more than a recipe has. Millions of lists would keep Python's garbage collector busy for seconds."""

_PARSING_COPIES = 40
"""The maximum memory of Python's objects for each byte of JSON. A list of ones was measured at 33."""
_PARSED_COPIES = 16
"""The same for a recipe and a file's preamble: `1,` becomes 8 bytes and `1.0, `, which is copied to be sent."""

_INLINE_BYTES = 2**13

_parser = ThreadPoolExecutor(1, "tensorgen-json")
"""Parsing cannot be cancelled. With one thread, at most one body is parsed after its call has released its memory."""


async def parsed(request: web.BaseRequest, reservation: Reservation, parse: Callable[[bytes], _T]) -> _T:
    """Reads a request's body, and returns the result of calling `parse` on it."""
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Refusal(
            415, "Content-Encoding", "expected a body that is not compressed", {"Accept-Encoding": "identity"}
        )
    reservation.limits.check_request_size(request.content_length or 0)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for piece in request.content.iter_any():
        reservation.limits.check_request_size(len(body) + len(piece))
        reservation.hold_request(2 * (len(body) + len(piece)))
        body += piece
    if (brackets := body.count(b"[") + body.count(b"{")) > _MAX_BRACKETS:
        raise InvalidArgument.about("text", f"{brackets:,} brackets", "one recipe, with a few lists and objects")
    reservation.hold_request(_PARSING_COPIES * len(body))
    if len(body) <= _INLINE_BYTES:
        return parse(bytes(body))
    result = await asyncio.get_running_loop().run_in_executor(_parser, parse, bytes(body))
    if reservation.has_slot:  # otherwise the call was evicted during parsing
        reservation.hold_request(_PARSED_COPIES * len(body))
    return result
