"""The messages that answer one call, which kernels write straight into."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes

import grpc
import numpy as np

from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.values.steps import Steps
from tensorgen.wire import frames
from tensorgen.wire.headers import header_of, unseeded_header, with_seed
from tensorgen.wire.schema import REPLICA
from tensorgen_server.backends.cpu import SMALL_BYTES
from tensorgen_server.engine.admission import Reservation
from tensorgen_server.engine.at_once import AtOnce
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Order
from tensorgen_server.engine.task import Task
from tensorgen_server.engine.workers import Runner, Workers
from tensorgen_server.interface import Array
from tensorgen_server.service.calls import Call
from tensorgen_server.service.requests import Reader

_COPIED_BYTES = 2**15
"""Up to this much is quicker to copy into its message than to make in place."""

_HEADERS_PER_STEP = 128

_SILENT_SECONDS = 1.0
"""A call that has worked this long sends its HTTP headers. Only then does nginx take pings as signs of life."""

# grpcio sends only exact `bytes`. The C API allows a new one to be filled in before anything else has seen it.
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200


def whole_response(at_once: AtOnce, call: Call, order: Order) -> bytes | None:
    """The only message of a call that the host can fill in one short step."""
    if (data := at_once.fill(order)) is None:
        return None
    items, host = order.items, at_once.host
    call.device = host.name
    if not order.is_batch:
        call.operation = items[0].template.request.recipe.operation
    headers = []
    for template, seeds, _ in items:
        template.header = template.header or unseeded_header(template.request, host.name)
        headers.append(with_seed(template.header, seeds[0] if seeds else None))
    return frames.prefix(headers, 0, len(data)) + data


class Responses:
    """One call's task, and the message that it is writing."""

    _message = b""
    _small: Array | None = None
    _request: Reader | Order | None = None
    _call: Call
    _has_spoken = False
    _speaking: asyncio.Future[None] | None = None

    def __init__(self, engine: Engine, workers: Workers, reservation: Reservation) -> None:
        self._task, self._runner, self._reservation = Task(engine, reservation), Runner(workers), reservation
        self._headers: list[bytes] = []

    def take_request(self, request: bytes | Order) -> None:
        """Admits a request's bytes, unless it is read. The caller should drop them, so that reading frees them."""
        self._request = Reader(request, self._reservation) if isinstance(request, bytes) else request

    async def plan(self, call: Call) -> None:
        """Reads and plans the request, and raises what is wrong with it."""
        self._call = call
        self._runner.start(self._plan(call))
        if self._runner.has_queued:
            await self._finish()

    def _plan(self, call: Call) -> Steps[None]:
        order, self._request = self._request, None
        assert order is not None
        if isinstance(order, Reader):
            reader, order = order, (yield from order.read(call.method))
            memory = reader.memory
            del reader  # and with it the request's bytes
            self._reservation.hold_request(memory)
        if not order.is_batch:
            call.operation = order.items[0].template.request.recipe.operation
        yield from self._task.plan(order)
        devices = self._task.devices
        call.device = devices[0].name if devices else "cpu"
        for (template, seeds, _), device in zip(order.items, devices, strict=True):
            self._headers.append(header_of(template.request, seeds[0] if seeds else None, device.name))
            if len(self._headers) % _HEADERS_PER_STEP == 0:
                yield

    async def _finish(self) -> None:
        if self._has_spoken:
            return await self._runner.finish()
        timer = asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._speak)
        try:
            await self._runner.finish()
        finally:
            timer.cancel()
            if self._speaking is not None:
                await self._speaking

    def _speak(self) -> None:
        self._speaking = asyncio.ensure_future(self._send_headers())

    async def _send_headers(self) -> None:
        if not self._has_spoken:
            self._has_spoken = True
            with contextlib.suppress(grpc.aio.BaseError):  # the caller has gone
                await self._call.context.send_initial_metadata([(REPLICA, self._call.replica)])

    async def introduce(self) -> None:
        """Names the replica at once. A message with no data follows, since not every client can wait for less."""
        await self._send_headers()
        headers, self._headers = self._headers, []
        await self._call.context.write(frames.prefix(headers, self._task.position, 0))

    @property
    def left(self) -> int:
        """The bytes of the result that are still to be made."""
        return self._task.total - self._task.position

    def begin(self) -> None:
        """Sets the next message going."""
        left = self.left
        if left <= _COPIED_BYTES:
            buffer = self._small = np.empty(left, np.uint8)
        else:
            buffer = self._new_message(min(CHUNK_BYTES, left))
        self._runner.start(self._task.fill(buffer), is_small=left <= SMALL_BYTES and not self._runner.has_queued)

    def _new_message(self, nbytes: int) -> Array:
        prefix, self._headers = frames.prefix(self._headers, self._task.position, nbytes), []
        self._message = _new_bytes(None, len(prefix) + nbytes)
        view = _view_of(self._message, len(self._message), _WRITABLE)
        view[: len(prefix)] = prefix
        return np.frombuffer(view, np.uint8, nbytes, len(prefix))

    async def take(self, until: int | None = None) -> tuple[bytes, bool]:
        """The message that was begun, and whether it is the last: of the result, or to reach the offset `until`."""
        if self._runner.has_queued:
            await self._finish()
        task, message, self._message = self._task, self._message, b""
        if self._small is not None:
            message = frames.prefix(self._headers, task.total - self._small.size, self._small.size) + self._small.data
        if task.next_state is not None:
            message = frames.state_field(task.next_state) + message
        self._has_spoken = True
        return message, task.position >= min(task.total, until or task.total)

    def close(self) -> None:
        """Stops the work, and gives back what the call took: at once, or after the turn that is running."""
        self._runner.stop(self._release)

    def _release(self) -> None:
        """A running turn holds this method, and so keeps alive the message that it writes to."""
        self._message, self._headers = b"", []
        self._task.close()
