"""What CUDA and OpenCL share: launching the device source, and streaming through a few staging buffers."""

from __future__ import annotations

import abc
import collections
import contextlib
import ctypes
import os
import threading
import weakref
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import Unavailable
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen_server.backends.abilities import ADDITIONS
from tensorgen_server.backends.threads import Team
from tensorgen_server.cores import usable_cores
from tensorgen_server.interface import Cursor, Device, Job
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common.device import VECTOR_BYTES, pack_launch
from tensorgen_server.operations.common.walk import walk_of

_BufferT = TypeVar("_BufferT")

_STAGES = 3
"""The number of staging buffers in flight: while one is read, the next is copied and the third computed."""

LARGE_PIECE_BYTES = 16 * 2**20
"""The size of a staging buffer for a large in-process result. Other results, and all of a server's, use CHUNK_BYTES."""

_COPY_THREADS = 8  # one thread copies out of a stage more slowly than the bus fills it
_COPY_GRAIN = 2**20

_first_users: dict[str, int] = {}

_holders: weakref.WeakSet[Accelerator | Launcher] = weakref.WeakSet()
"""Every object that holds a driver's queues or buffers."""


def _keep_inherited() -> None:
    """Keeps a forked child from releasing driver objects, even at exit, since it shares them with its parent."""
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited)


def check_driver(name: str) -> None:
    """Raises in a process that was forked after this driver was started, where any use of it could hang."""
    if _first_users.setdefault(name, os.getpid()) != os.getpid():
        raise Unavailable(
            f"{name} cannot be used in a process that was forked after it was: start workers with 'spawn', "
            "or use device='cpu'",
            field="device",
        )


class Queue(abc.ABC, Generic[_BufferT]):
    """An in-order queue of work on a device. A method blocks only if its docstring says so."""

    @abc.abstractmethod
    def upload(self, array: Array) -> _BufferT:
        """Returns a copy of the array on the device, and waits until the copy is complete."""

    @abc.abstractmethod
    def run(self, kernel: str, tasks: int, out: _BufferT, walk: _BufferT, table: _BufferT, launch: bytes) -> None:
        """Launches a kernel that has work for about this many threads."""


class Stage(Queue[_BufferT]):
    """A queue with a device buffer, and pinned host memory of the same size."""

    buffer: _BufferT
    host: Array

    @abc.abstractmethod
    def download(self, nbytes: int) -> None:
        """Copies the start of the buffer to the host memory."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Waits for all that was queued."""


class Launcher:
    """Queues the kernels that write any range of one job's result."""

    def __init__(self, job: Job, queue: Queue[Any]) -> None:
        self._job = job
        self._plan = job.native_plan
        operation = OPERATIONS[job.recipe.operation]
        self._call = operation.device.call_of(self._plan.parameters, self._plan.key, job.recipe.dtype)
        is_strided = job.selection.indices is None and not job.selection.is_contiguous
        self._walk = queue.upload(walk_of(job.selection, 0, 0)[0]) if is_strided else None
        self._table = None if self._call.table is None else queue.upload(self._call.table)
        _holders.add(self)

    def launch(self, queue: Queue[Any], position: int, count: int, out: Any, is_aligned: bool = True) -> Any:
        """Queues `count` elements for the start of `out`. Returns buffers that must live until those are written."""
        key, _, overlay = self._plan
        call = self._call
        selection = self._job.selection
        dtype = self._job.recipe.dtype
        walk = self._walk
        contiguous = selection.is_contiguous
        if selection.indices is not None:
            path, position = walk_of(selection, position, count)
            walk = queue.upload(path)
        if contiguous:
            position += selection.first
        # `out` is the placeholder for a buffer that this kernel never reads.
        buffers = out, out if walk is None else walk, out if self._table is None else self._table
        kernel = call.kernel
        tasks = count
        if call.vector_kernel and contiguous and is_aligned and position % 4 == 0:
            kernel = call.vector_kernel
            tasks = ceil_div(count * dtype.itemsize, VECTOR_BYTES)
        queue.run(kernel, tasks, *buffers, pack_launch(position, count, contiguous, dtype, key, call.fields))
        if overlay is not None:
            queue.run("overlay", count, *buffers, pack_launch(position, count, contiguous, dtype, key, overlay))
        return buffers


class _Piece(NamedTuple):
    start: int
    end: int
    stage: Stage[Any]
    buffers: Any


class Accelerator(Device):
    """A device that runs the shared CUDA and OpenCL source. Its memory use does not depend on a tensor's size."""

    opts_in = ADDITIONS
    driver: str

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[int, list[Stage[Any]]] = {CHUNK_BYTES: [], LARGE_PIECE_BYTES: []}
        self._copiers = Team(min(usable_cores(), _COPY_THREADS))
        self._pieces: collections.deque[_Piece] = collections.deque()  # in flight, all for one cursor
        self._owner: _StagedCursor | None = None
        _holders.add(self)

    @abc.abstractmethod
    def new_stage(self, nbytes: int) -> Stage[Any]:
        """Allocates a stage."""

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Makes this the calling thread's device, where the API has such a notion."""
        return contextlib.nullcontext()

    def open(self, job: Job) -> Cursor:
        return _StagedCursor(self, job)

    def close(self) -> None:
        with contextlib.suppress(Unavailable):  # the parent's buffers are not a child's to release
            check_driver(self.driver)
            with self._lock, self.current():
                self._switch_to(None)
                for stages in self._idle.values():
                    stages.clear()
                self._copiers.close()

    def _switch_to(self, cursor: _StagedCursor | None) -> None:
        """Discards the pieces that were prefetched for another cursor. If one has failed, its stages are not reused."""
        pieces, self._pieces = self._pieces, collections.deque()
        for piece in pieces:
            piece.stage.wait()
            self._idle[piece.stage.host.size].append(piece.stage)
        self._owner = cursor

    def read(self, cursor: _StagedCursor, out: Array) -> int:
        """Copies the cursor's next elements out of a stage, and prefetches into the other stages."""
        check_driver(self.driver)
        with self._lock, self.current():
            # Prefetching starts at a cursor's second read in a row, since another cursor's read would discard it.
            depth = _STAGES if self._owner is cursor else 1
            if self._owner is not cursor:
                self._switch_to(cursor)
            if out.nbytes >= _STAGES * LARGE_PIECE_BYTES:
                cursor.piece_bytes = LARGE_PIECE_BYTES
            self._launch_ahead(cursor, depth)
            start, end, stage, _ = self._pieces[0]
            count = min(out.size, end - cursor.position)
            stage.wait()
            self._copy(stage.host[(cursor.position - start) * out.itemsize :], out[:count].view(np.uint8))
            cursor.position += count
            if cursor.position == end:
                self._idle[stage.host.size].append(self._pieces.popleft().stage)
                self._launch_ahead(cursor, depth - 1)
            return count

    def _copy(self, source: Array, target: Array) -> None:
        grain = _COPY_GRAIN if target.size > CHUNK_BYTES else CHUNK_BYTES
        self._copiers.share(target.size, grain, lambda part: np.copyto(target[part], source[part]))

    def _launch_ahead(self, cursor: _StagedCursor, depth: int) -> None:
        job = cursor.job
        itemsize = cursor.job.recipe.dtype.itemsize
        nbytes = cursor.piece_bytes
        start = self._pieces[-1].end if self._pieces else cursor.position
        while len(self._pieces) < depth and start < job.selection.size:
            stage = self._idle[nbytes].pop() if self._idle[nbytes] else self.new_stage(nbytes)
            cursor.launcher = cursor.launcher or Launcher(job, stage)
            count = min(nbytes // itemsize, job.selection.size - start)
            buffers = cursor.launcher.launch(stage, start, count, stage.buffer)
            stage.download(count * itemsize)
            self._pieces.append(_Piece(start, start + count, stage, buffers))
            start += count


class _StagedCursor(Cursor):
    piece_bytes = CHUNK_BYTES

    def __init__(self, device: Accelerator, job: Job) -> None:
        self._device = device
        self.job = job
        self.position = job.offset
        self.launcher: Launcher | None = None

    def fill(self, out: Array) -> int:
        return self._device.read(self, out)
