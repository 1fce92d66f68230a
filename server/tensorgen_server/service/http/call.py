"""A call over HTTP: how a part of a file becomes an order, and how its bytes and its status are sent."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import numpy as np
from aiohttp import web

from tensorgen.values.errors import TensorgenError
from tensorgen.values.steps import Steps
from tensorgen_server.engine.plan import Item, Order
from tensorgen_server.formats import json_values
from tensorgen_server.service.calls import Call, Calls
from tensorgen_server.service.http import bodies, errors, ranges
from tensorgen_server.service.http.files import JSON, File
from tensorgen_server.service.security.tls import subject_of

_IMMUTABLE = "max-age=31536000, immutable"

_TLS_PIECE_BYTES = 2**18
"""The size of a write over TLS, which waits only for earlier writes. A larger one would outlive its call unread."""


class HttpCall(Call):
    """An HTTP call, which answers with a file or a range of it. The headers are sent with the first bytes."""

    protocol = "http"
    disconnects = asyncio.CancelledError, ConnectionError, web.RequestPayloadError

    response: web.Response | None = None
    _file: File
    _upload: Callable[[bytes], File] | None = None
    _part: ranges.Part
    _unsent: range  # the bytes of the file that are still to be sent

    def __init__(self, request: web.BaseRequest, calls: Calls, headers: dict[str, str]) -> None:
        """Starts a call whose response, including an error, will have these `headers`."""
        peer = request.transport and request.transport.get_extra_info("peername")
        super().__init__("HTTP", request.headers, calls.engine, *(peer[:2] if isinstance(peer, tuple) else ("", None)))
        self.request = request
        self._calls = calls
        self._headers = headers

    async def run(self, serve: Callable[[HttpCall], Awaitable[None]]) -> web.Response:
        """Serves the call, and returns its response, which may have been sent."""
        try:
            await self._calls.run(self, serve)
        finally:
            self._calls.release(self)
        assert self.response is not None
        return self.response

    def subject(self) -> str:
        transport = self.request.transport
        return subject_of((transport and transport.get_extra_info("peercert")) or {})

    def reply(self, response: web.Response) -> None:
        """Sets the response. Unless `send` is called, it is sent once the call has ended."""
        response.headers.update(self._headers)
        if self._calls.is_draining:
            response.force_close()
        self.response = response
        self.http_status = response.status

    def fail(self, error: TensorgenError) -> None:
        """Replies with an error. If the status has been sent, it closes the connection early instead."""
        super().fail(error)
        if self.response is None or not self.response.prepared:
            self.reply(errors.response_for(self))
        elif self.request.transport is not None:
            self.request.transport.abort()

    def evict(self, error: TensorgenError, is_sending: bool) -> None:
        self.fail(error)
        if not is_sending:
            self.request.content.set_exception(error)

    async def answer(self, file: File) -> None:
        """Sends a file."""
        self._file = file
        await self._calls.answer(self)

    async def answer_body(self, format: str, given: Mapping[str, Any]) -> None:
        """Sends the file whose recipe is the request's body."""
        self._upload = functools.partial(File.of_document, format=format, given=given)
        await self._calls.answer(self)

    async def receive(self) -> Steps[Order]:
        if self._upload is not None:
            self._file = await bodies.parsed(self.request, self.reservation, self._upload)
        return self._order()

    def _order(self) -> Steps[Order]:
        """Returns the order for the elements in the range. JSON needs all of them, since its size depends on them."""
        yield
        request, format, preamble, _ = self._file
        self.operation = request.recipe.operation
        if format == JSON:
            return Order([Item(request)])
        self._choose_part(len(preamble) + request.nbytes)
        start, stop = (max(at - len(preamble), 0) for at in (self._unsent.start, self._unsent.stop))
        offset = start - start % request.recipe.dtype.itemsize
        return Order([Item(request)], offset, length=stop - offset)

    def _choose_part(self, size: int) -> None:
        self._part = ranges.part_of(self.request.headers, size, self._file.etag)
        self._unsent = range(0) if self.request.method == "HEAD" else range(self._part.start, self._part.stop)
        if self._part.status == 206:
            self._content_range = f"bytes {self._part.start}-{self._part.stop - 1}/{size}"

    def encode(self, offset: int, data: memoryview) -> bytes:
        request, format, preamble, _ = self._file
        if format == JSON:
            values = np.frombuffer(data, request.recipe.dtype.dtype).reshape(request.selection.shape)
            data = memoryview(json_values.ending(values))
            self._choose_part(len(preamble) + len(data))
        start = self._unsent.start
        stop = self._unsent.stop
        at = len(preamble) + offset
        message = b"".join((preamble[start:stop], data[max(start - at, 0) : max(stop - at, 0)]))
        self._unsent = self._unsent[len(message) :]
        return message

    async def send(self, message: bytes) -> None:
        if self.response is None:
            self.reply(web.Response(status=self._part.status, headers=self._file_headers()))
            assert self.response is not None
            if self.request.secure and self.request.transport is not None:
                self.request.transport.set_write_buffer_limits(_TLS_PIECE_BYTES // 4)
            await self.response.prepare(self.request)
        piece = _TLS_PIECE_BYTES if self.request.secure else len(message) + 1
        for start in range(0, len(message), piece):
            await self.response.write(memoryview(message)[start : start + piece])
        if not self._unsent:
            await self.response.write_eof()

    def _file_headers(self) -> dict[str, str]:
        status, start, stop = self._part
        settings = self._calls.engine.limits.settings
        audience = "private" if settings.needs_authentication else "public"
        headers = {
            "ETag": self._file.etag,
            "Cache-Control": "no-store" if self._upload else f"{audience}, {_IMMUTABLE}",
        }
        if status != 304:
            headers |= self._file.headers()
            headers |= {"Accept-Ranges": "bytes", "Content-Length": str(stop - start), "tensorgen-device": self.device}
        if status == 206:
            headers["Content-Range"] = self._content_range
        return headers
