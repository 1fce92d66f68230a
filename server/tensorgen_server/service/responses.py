"""Cuts a production into response messages, which kernels write straight into."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import Array
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire import frames
from tensorgen_server.workers.production import Production
from tensorgen_server.workers.worker import Turn, Worker

# grpcio sends only exact `bytes`. The C API allows a new one to be filled in before anything else has seen it.
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200


class Responses:
    """The messages of one call. A worker's step keeps this object, and so the message it writes to, alive."""

    def __init__(
        self, production: Production, headers: Sequence[pb.TensorHeader], workers: Mapping[str, Worker], turn: Turn
    ) -> None:
        self._production, self._headers, self._workers, self._turn = production, headers, workers, turn
        self._message = b""
        self._unwritten: Array = np.empty(0, np.uint8)
        if not production.is_quick:
            workers[production.device.name].check_room()

    @property
    def is_complete(self) -> bool:
        """Whether the message just taken was the last."""
        return self._production.is_complete

    def begin(self) -> None:
        """Sets the next message going."""
        production, headers, self._headers = self._production, self._headers, ()
        nbytes = min(CHUNK_BYTES, production.total - production.position)
        prefix = frames.prefix(headers, production.position, nbytes)
        self._message = _new_bytes(None, len(prefix) + nbytes)
        view = _view_of(self._message, len(self._message), _WRITABLE)
        view[: len(prefix)] = prefix
        self._unwritten = np.frombuffer(view, np.uint8)[len(prefix) :]
        if production.is_quick:
            while self._step():
                pass
        else:
            self._turn.start(self._workers[production.device.name], self._step)

    async def take(self) -> bytes:
        """The message that was begun."""
        await self._turn.finish()
        state = self._production.next_state
        return self._message if state is None else frames.state_field(state) + self._message

    def _step(self) -> Worker | None:
        production = self._production
        if self._unwritten.size:
            self._unwritten = self._unwritten[production.step(self._unwritten) :]
        elif not production.is_complete:
            production.step_to_state()
        has_more = self._unwritten.size or (production.position == production.total and not production.is_complete)
        return self._workers[production.device.name] if has_more else None


class OneResponse:
    """Stands in for `Responses` where the only message is already made."""

    is_complete = True

    def __init__(self, message: bytes) -> None:
        self._message = message

    def begin(self) -> None:
        """There is nothing to make."""

    async def take(self) -> bytes:
        """The message."""
        return self._message
