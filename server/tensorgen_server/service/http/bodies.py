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
"""The most that Python's objects take for each byte of JSON: 33 for a list of ones, measured, and some more."""
_PARSED_COPIES = 16
"""The same once it is a recipe and a file's preamble: `1,` becomes 8 bytes and `1.0, `, and is copied to be sent."""

_INLINE_BYTES = 2**13

_parser = ThreadPoolExecutor(1, "tensorgen-json")
"""Parsing cannot be cancelled. With one thread, at most one body is parsed after its call has released its memory."""


async def parsed(request: web.BaseRequest, reservation: Reservation, parse: Callable[[bytes], _T]) -> _T:
    """Returns what `parse` makes of a request's body."""
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise Refusal(
            415, "Content-Encoding", "expected a body that is not compressed", {"Accept-Encoding": "identity"}
        )

    def admit(nbytes: int) -> None:
        reservation.limits.check("max_request_bytes", nbytes, "the request has {:,} bytes or more")

    admit(request.content_length or 0)
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for piece in request.content.iter_any():
        admit(len(body) + len(piece))
        reservation.hold_request(2 * (len(body) + len(piece)))
        body += piece
    if (brackets := body.count(b"[") + body.count(b"{")) > _MAX_BRACKETS:
        raise InvalidArgument.about("text", f"{brackets:,} brackets", "one recipe, with a few lists and objects")
    reservation.hold_request(_PARSING_COPIES * len(body))
    if len(body) <= _INLINE_BYTES:
        return parse(bytes(body))
    result = await asyncio.get_running_loop().run_in_executor(_parser, parse, bytes(body))
    if reservation.has_slot:  # or it was evicted meanwhile
        reservation.hold_request(_PARSED_COPIES * len(body))
    return result
