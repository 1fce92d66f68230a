"""The client with no socket."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from tensorgen.api.blocking import BaseClient
from tensorgen.api.streams import Stream
from tensorgen.arrays.results import BatchResult, Result, check_out, is_on_device
from tensorgen.values.arguments import Array
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import Profile
from tensorgen.values.requests import CHUNK_BYTES, DeviceInfo, Header, Request
from tensorgen_server.backends.registry import Registry
from tensorgen_server.kernels.arrays import Bytes
from tensorgen_server.profiles.catalog import job_of
from tensorgen_server.profiles.native.plan import state_after
from tensorgen_server.settings import Settings
from tensorgen_server.workers.limits import Limits
from tensorgen_server.workers.production import Production

_SLICE = 256 * 2**20
"""The most bytes in one step, so that Ctrl-C is noticed."""


class LocalClient(BaseClient):
    """Generates in this process, straight into the result. It is thread-safe, and a pickled copy has its settings.

    `device` is the default for calls that name none. The other arguments are as the server's flags.
    An `out=` on a GPU is filled there, in order with the caller's current stream.
    """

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
        settings = Settings.checked(max_response_bytes=8 * sys.maxsize, **self._options)
        self._default, self._limits = settings.device, Limits(settings)
        self._registry = Registry(settings.threads)
        self._registry.find(self._default)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(LocalClient, **self._options), ()

    def devices(self) -> list[DeviceInfo]:
        return self._registry.describe(self._default)

    def close(self) -> None:
        self._registry.close()

    def _produce(self, requests: Sequence[Request], is_batch: bool = False) -> contextlib.closing[Production]:
        return contextlib.closing(Production(self._registry, self._limits, requests, self._default, 0, is_batch))

    def _fetch(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        if is_on_device(out):
            return out, self._fill_on_device(request, out)
        result = Result(request, out)
        with self._produce((request,)) as production:
            _fill(production, result.buffer)
            return result.finish(), _next_state(production)

    def _stream(self, request: Request) -> Stream:
        return Stream(self._chunks(request))

    def _chunks(self, request: Request) -> Generator[tuple[Header, Array], None, None]:
        with self._produce((request,)) as production:
            header = Header.of(request, production.device.name)
            while True:
                yield header, _next_chunk(production).view(header.dtype)
                if production.is_complete:
                    return

    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        with self._produce(requests, is_batch=True) as production:
            _fill(production, result.buffer)

    def _fill_on_device(self, request: Request, out: Any) -> bytes | None:
        kind, number = out.__dlpack_device__()
        owner, recipe = self._registry.owner_of((int(kind), number)), request.recipe
        if (
            request.device not in ("", "auto", owner.name.partition(":")[0])
            and self._registry.find(request.device) is not owner
        ):
            raise InvalidArgument.about("device", request.device, f"{owner.name}, where out lies, or None")
        array = owner.attach(out)
        check_out(request, array.shape, array.dtype.dtype)
        if recipe.profile is Profile.NATIVE and owner.has_kernel(recipe):
            job = job_of(request)
            try:
                if request.nbytes:
                    array.compute(job)
            except Exception as error:
                raise self._registry.fail(owner, error) from None
            return None if request.state is None else state_after(request.state)
        with self._produce((request._replace(device=self._registry.host.name),)) as production:
            while production.position < production.total:
                array.write(
                    production.position // recipe.dtype.itemsize, _next_chunk(production).view(recipe.dtype.dtype)
                )
            return _next_state(production)


def _fill(production: Production, buffer: Bytes) -> None:
    done = 0
    while done < buffer.size:
        done += production.step(buffer[done : done + _SLICE])


def _next_chunk(production: Production) -> Bytes:
    chunk = np.empty(min(CHUNK_BYTES, production.total - production.position), np.uint8)
    _fill(production, chunk)
    return chunk


def _next_state(production: Production) -> bytes | None:
    while not production.is_complete:
        production.step_to_state()
    return production.next_state
