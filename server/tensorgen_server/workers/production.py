"""The bytes of one call, of one tensor or a batch, made a step at a time."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.values.requests import ALIGNMENT, CHUNK_BYTES, Request, padded
from tensorgen_server.backends.registry import Registry
from tensorgen_server.interface import Cursor, Device
from tensorgen_server.kernels.arrays import Bytes
from tensorgen_server.profiles.catalog import job_of
from tensorgen_server.profiles.native.plan import state_after
from tensorgen_server.workers.limits import Limits

_STEP_SECONDS = 0.002

QUICK_BYTES, QUICK_TENSORS = 2**19, 256
"""Up to this much work on the host takes about as long as handing it to another thread would."""


class _Member(NamedTuple):
    request: Request
    device: Device
    cursor: Cursor
    data_end: int
    """Where its bytes end in the stream."""
    end: int
    """Where its padding ends."""


class Production:
    """Checks requests, picks their devices, reserves their memory, and then fills buffer after buffer.

    Only one thread at a time may use it, and `close` must be the last thing done.
    """

    def __init__(
        self, registry: Registry, limits: Limits, requests: Sequence[Request], default: str, offset: int, is_batch: bool
    ) -> None:
        self._registry, self._memory, self._reserved = registry, limits.memory, 0
        self._members: list[_Member] = []
        self._current = 0
        self.position = offset
        self.total = sum(padded(request.nbytes) for request in requests) if is_batch else requests[0].nbytes
        self.next_state: bytes | None = None
        limits.check("max_response_bytes", self.total, "the result has {:,} bytes")
        unit = ALIGNMENT if is_batch else requests[0].recipe.dtype.itemsize
        if offset % unit or not 0 <= offset <= self.total:
            raise InvalidArgument.about("offset", offset, f"a multiple of {unit} from 0 to {self.total}")
        try:
            self._open(requests, default, is_batch)
            skip, memory = sum(m.cursor.skip for m in self._members), sum(m.cursor.memory for m in self._members)
            memory += sum(_index_memory(request) for request in requests)
            limits.check("max_skip", skip, "this profile would have to draw and discard {:,} numbers")
            self._memory.take(memory)
        except BaseException:
            self.close()
            raise
        self._reserved = memory
        self._wants_state = not is_batch and requests[0].state is not None
        is_small = self.total - offset + memory + 4 * skip <= QUICK_BYTES and len(requests) <= QUICK_TENSORS
        self.is_quick = is_small and all(member.device is registry.host for member in self._members)

    def _open(self, requests: Sequence[Request], default: str, is_batch: bool) -> None:
        start = 0
        for request in requests:
            nbytes, device = request.nbytes, self._registry.host
            try:
                job = job_of(request, min(max(self.position - start, 0), nbytes) // request.recipe.dtype.itemsize)
                asked = self._registry.find(request.device or default)
                device = asked if asked.has_kernel(request.recipe) else device
                cursor = device.open(job)
            except Exception as error:
                failure = self._failure(device, error)
                raise (failure.in_batch(len(self._members)) if is_batch else failure) from None
            end = start + (padded(nbytes) if is_batch else nbytes)
            self._members.append(_Member(request, device, cursor, start + nbytes, end))
            start = end

    def device_of(self, member: int) -> Device:
        """The device that computes one of the requests."""
        return self._members[member].device

    @property
    def device(self) -> Device:
        """The device of the next step."""
        members = self._members
        while self._current < len(members) - 1 and members[self._current].end <= self.position:
            self._current += 1
        return members[self._current].device if members else self._registry.host

    def step(self, buffer: Bytes) -> int:
        """Works for some milliseconds, on one device, at the start of the buffer. Returns the bytes written."""
        device, done, deadline = self.device, 0, time.monotonic() + _STEP_SECONDS
        try:
            while done < buffer.size and self.device is device:
                request, _, cursor, data_end, end = self._members[self._current]
                if self.position < data_end:
                    out = buffer[done : done + data_end - self.position].view(request.recipe.dtype.dtype)
                    count = cursor.fill(out)
                    if not 0 <= count <= out.size:
                        raise ValueError(f"its cursor claims {count} elements of {out.size}")
                    written = count * out.itemsize
                else:
                    written = min(end - self.position, buffer.size - done)
                    buffer[done : done + written] = 0
                done, self.position = done + written, self.position + written
                if time.monotonic() > deadline:
                    break
        except Exception as error:
            raise self._failure(device, error) from None
        return done

    @property
    def is_complete(self) -> bool:
        """Whether every byte is made, and a generator's next state known."""
        return self.position == self.total and (self.next_state is not None or not self._wants_state)

    def step_to_state(self) -> None:
        """Works for some milliseconds towards `next_state`, once every byte is made."""
        request, device, cursor, _, _ = self._members[0]
        try:
            is_native = request.recipe.profile == "native"
            self.next_state = state_after(request.state or b"") if is_native else cursor.next_state()
        except Exception as error:
            raise self._failure(device, error) from None

    def _failure(self, device: Device, error: Exception) -> TensorgenError:
        if isinstance(error, TensorgenError):
            return error
        if device is not self._registry.host:
            return self._registry.fail(device, error)
        if isinstance(error, MemoryError):
            return ResourceExhausted("the host ran out of memory: --max-memory is more than it has", field="max_memory")
        raise error

    def close(self) -> None:
        """Closes the cursors and gives the memory back."""
        members, self._members = self._members, []
        try:
            for member in members:
                try:
                    member.cursor.close()
                except Exception as error:
                    self._failure(member.device, error)
        finally:
            self._memory.give_back(self._reserved)
            self._reserved = 0


def _index_memory(request: Request) -> int:
    """What a long list of indices holds: the request, the selection and the kernel's copy."""
    indices = request.selection.indices
    return 0 if indices is None or indices.nbytes <= CHUNK_BYTES else 3 * indices.nbytes
