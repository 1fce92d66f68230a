"""`LocalClient`, which runs the server's engine in the caller's process."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from tensorgen.api.blocking import BaseClient
from tensorgen.api.streams import Stream
from tensorgen.arrays.interop import check_has_memory, is_torch, note_write
from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.arrays.results import BatchResult, Result, check_out, is_on_device
from tensorgen.values.arguments import Array
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.requests import CHUNK_BYTES, DeviceInfo, Header, Request
from tensorgen_server.backends.abilities import can_compute
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.engine.plan import Item, Order
from tensorgen_server.engine.task import Task
from tensorgen_server.operations.common.keys import state_after
from tensorgen_server.settings import Settings

_HEAP_BYTES = 2**24
"""Keeps a call's scratch arrays in the heap. Faulting them in again would take longer than filling them."""


@runs_eagerly("__init__", "devices", "close")
class LocalClient(BaseClient):
    """Generates tensors in this process, with no server. It has the methods of `BaseClient`.

    The client writes directly into the result. It fills an `out` array that is on a GPU in place, ordered with the
    caller's current CUDA stream. It is thread-safe. A pickle of it holds only its settings.

    Args:
        device: The device for calls that name none.
        threads: The number of threads of the `cpu` device. Default: the process's CPU quota.
        max_memory: The limit, in bytes, on working memory such as a framework's complete shuffle. Default: half of
            the process's memory limit.
        max_skip: How many draws one call may discard to reach a selection, in a profile that cannot jump ahead.

    Raises:
        InvalidArgument: A setting is invalid, or there is no such device.

    Example:
        >>> from tensorgen_server import LocalClient
        >>> with LocalClient(threads=1) as local:
        ...     local.randperm(8, seed=7)
        array([5, 2, 6, 3, 1, 0, 7, 4])
    """

    __module__ = "tensorgen_server"  # so that pickles name the public module, which never moves

    def __init__(
        self,
        *,
        device: str = Settings.device,
        threads: int | None = None,
        max_memory: int | None = None,
        max_skip: int = Settings.max_skip,
    ) -> None:
        self._options: dict[str, Any] = {
            "device": device,
            "threads": threads,
            "max_memory": max_memory,
            "max_skip": max_skip,
        }
        self._engine = Engine(Settings.checked(max_response_bytes=8 * sys.maxsize, **self._options), is_embedded=True)
        keep_freed_buffers(_HEAP_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(LocalClient, **self._options), ()

    def devices(self) -> list[DeviceInfo]:
        return self._engine.describe()

    def close(self) -> None:
        self._engine.close()

    def _planned(self, items: Sequence[Item], is_batch: bool = False) -> Task:
        task = Task(self._engine, Reservation(self._engine.limits))
        try:
            _run(task.plan(Order(items, 0, is_batch)))
        except BaseException:
            task.close()
            raise
        return task

    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        if is_on_device(out):
            return out, self._fill_on_device(request, out)
        result = Result(request, out)
        with self._planned([Item(request)]) as task:
            _run(task.fill(result.buffer))
            return result.finish(), task.next_state

    def _stream(self, request: Request) -> Stream:
        return Stream(self._chunks(request))

    def _chunks(self, request: Request) -> Generator[tuple[Header, Array], None, None]:
        with self._planned([Item(request)]) as task:
            header = Header.of(request, task.devices[0].name)
            for chunk in _chunks_of(task):
                yield header, chunk.view(header.dtype)

    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        with self._planned([*map(Item, requests)], is_batch=True) as task:
            _run(task.fill(result.buffer))

    def _fill_on_device(self, request: Request, out: Any) -> bytes | None:
        if is_torch(out):
            check_has_memory(out)
        registry = self._engine.registry
        kind, number = out.__dlpack_device__()
        owner, recipe = registry.owner_of((int(kind), number)), request.recipe
        if request.device.strip().lower() not in ("", "auto", owner.name.lower(), owner.name.partition(":")[0].lower()):
            raise InvalidArgument.about("device", request.device, f"{owner.name}, where out lies, or None")
        array = owner.attach(out)
        check_out(request, array.shape, array.dtype.dtype)
        note_write(out)
        if recipe.profile.is_native and can_compute(owner, request):
            job = job_of(request)
            try:
                if request.nbytes:
                    array.compute(job)
            except Exception as error:
                raise registry.fail(owner, error) from None
            return None if request.state is None else state_after(request.state)
        with self._planned([Item(request._replace(device=registry.host.name))]) as task:
            position = 0
            for chunk in _chunks_of(task):
                if chunk.size:
                    array.write(position // recipe.dtype.itemsize, chunk.view(recipe.dtype.dtype))
                position += chunk.size
            return task.next_state


def _run(steps: Iterator[object]) -> None:
    for _ in steps:
        pass


def _chunks_of(task: Task) -> Iterator[Bytes]:
    """Yields the task's result in chunks. An empty result has one empty chunk."""
    while True:
        chunk = np.empty(min(CHUNK_BYTES, task.total - task.position), np.uint8)
        _run(task.fill(chunk))
        yield chunk
        if task.position == task.total:
            return
