"""Cuts a production into response messages, which kernels write straight into."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.wire import frames
from tensorgen_server.workers.production import Production
from tensorgen_server.workers.worker import Turn, Worker

_T = TypeVar("_T")

# grpcio sends only exact `bytes`. The C API allows a new one to be filled in before anything else has seen it.
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200


class _Draft:
    """A message being written. Whoever holds it keeps its memory alive, even after the call is cancelled."""

    def __init__(self, prefix: bytes, nbytes: int) -> None:
        self.message: bytes = _new_bytes(None, len(prefix) + nbytes)
        view = _view_of(self.message, len(self.message), _WRITABLE)
        view[: len(prefix)] = prefix
        self._rest = np.frombuffer(view, np.uint8)[len(prefix) :]

    @property
    def is_full(self) -> bool:
        return not self._rest.size

    def step(self, production: Production) -> None:
        self._rest = self._rest[production.step(self._rest) :]


class Responses:
    """The messages of one call."""

    def __init__(
        self, production: Production, headers: Sequence[pb.TensorHeader], workers: Mapping[str, Worker], turn: Turn
    ) -> None:
        self._production, self._headers, self._workers, self._turn = production, headers, workers, turn

    @property
    def is_complete(self) -> bool:
        """Whether the message just made was the last."""
        return self._production.is_complete

    async def next(self) -> bytes:
        """Makes the next message."""
        production, headers, self._headers = self._production, self._headers, ()
        nbytes = min(CHUNK_BYTES, production.total - production.position)
        draft = _Draft(frames.prefix(headers, production.position, nbytes), nbytes)
        while not draft.is_full:
            await self._run(draft.step, production)
        while production.position == production.total and not production.is_complete:
            await self._run(production.step_to_state)
        if production.next_state is None:
            return draft.message
        return frames.state_field(production.next_state) + draft.message

    async def _run(self, step: Callable[..., _T], *arguments: Any) -> _T:
        if self._production.is_quick:
            return step(*arguments)
        return await self._workers[self._production.device.name].run(self._turn, step, *arguments)
