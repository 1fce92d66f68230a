"""The work of one call: planned in steps, and then filled in steps."""

from __future__ import annotations

import enum
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.values.profiles import Profile, check_has_sequence
from tensorgen.values.requests import ALIGNMENT, padded
from tensorgen.values.steps import Steps
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.engine.admission import Reservation
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import Item, Order
from tensorgen_server.interface import Cursor, Device
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import calls_made, state_after
from tensorgen_server.operations.planning import constants_of
from tensorgen_server.profiles.catalog import check_supported

Work: TypeAlias = Iterator[Device | None]
"""Each `next` takes one short step, and gives the device of the following one; or None if that one is planning."""

_LONGEST_FILL = 256 * 2**20
"""The most bytes that a cursor is offered, so that Ctrl-C is noticed while a huge array is filled."""

_SEEDS_PER_STEP = 128
_OPEN_CURSORS = 32
"""How many of the cursors that planning opens are kept for filling. Each of the others is opened again in its turn."""

_NO_BUFFER = np.empty(0, np.uint8)


class _Pause(enum.Enum):
    BUFFER_FULL = enum.auto()


@dataclass(slots=True)
class _Planned:
    """An item that has been checked."""

    item: Item
    device: Device
    start: int
    """Where its first tensor starts in the call's bytes."""
    nbytes: int
    """The size of each tensor."""
    room: int
    """The same with padding."""
    is_native: bool
    constants: Constants | None = None
    """Absent if they are large or long in the making. They are then found in the item's turn, and dropped after it."""
    cursor: Cursor | None = None
    """Of its first tensor, if that is already open."""


class Task:
    """First `plan`, and then `fill` one buffer after another. Nothing happens but in the steps that those return.

    Only one thread at a time may use a task, and `close` must be the last thing done.
    """

    position = total = 0
    """The bytes of the result that are made, and all of them."""
    next_state: bytes | None = None
    """For a generator's call, known once the last buffer is full."""
    _buffer: Bytes = _NO_BUFFER
    _used = _skip = _open_cursors = 0
    _cursor: Cursor | None = None

    def __init__(self, engine: Engine, reservation: Reservation) -> None:
        self._engine, self._reservation, self._device = engine, reservation, engine.host
        self._planned: list[_Planned] = []
        self._filling: Generator[Device | _Pause | None, None, None] | None = None

    @property
    def devices(self) -> list[Device]:
        """The device that computes each item."""
        return [planned.device for planned in self._planned]

    def plan(self, order: Order) -> Steps[None]:
        """Checks every tensor, picks its device, and admits the memory and the draws that filling will take."""
        items, self.position, is_batch = order
        sizes = [item.request.nbytes for item in items]
        rooms = list(map(padded, sizes)) if is_batch else sizes
        self.total = sum([room * item.tensors for item, room in zip(items, rooms, strict=True)])
        self._engine.limits.check("max_response_bytes", self.total, "the result has {:,} bytes")
        unit = ALIGNMENT if is_batch else items[0].request.recipe.dtype.itemsize
        if self.position % unit or not 0 <= self.position <= self.total:
            raise InvalidArgument.about("offset", self.position, f"a multiple of {unit} from 0 to {self.total}")
        start = tensors = 0
        for item, nbytes, room in zip(items, sizes, rooms, strict=True):
            if tensors:
                yield
            member, self._device = 0, self._engine.host
            try:
                needs = self._plan_item(item, start, nbytes, room)
                if item.request.recipe.profile is not Profile.NATIVE:  # which takes any seed and stream
                    for member in range(1, item.tensors):
                        item.member(member)
                        if member % _SEEDS_PER_STEP == 0:
                            yield
            except Exception as error:
                failure = self._failure(error)
                raise (failure.in_batch(tensors + member) if is_batch else failure) from None
            if needs is not None:
                self._admit(*needs)
            start, tensors = start + room * item.tensors, tensors + item.tensors

    def _plan_item(self, item: Item, start: int, nbytes: int, room: int) -> tuple[int, int] | None:
        """Returns the memory and the skipped draws that the item needs, if it can need any."""
        request, constants = item.request, None
        is_native = request.recipe.profile is Profile.NATIVE
        if is_native:
            calls_made(request.state)
            outcome = constants_of(request.recipe)
            constants = outcome if isinstance(outcome, Constants) and not outcome.table_bytes else None
        else:
            check_supported(request.recipe)
            if request.state is not None:
                check_has_sequence(request.recipe.profile)
        device = self._device = self._engine.device_for(request)
        planned = _Planned(item, device, start, nbytes, room, is_native, constants)
        self._planned.append(planned)
        if is_native and (device is self._engine.host or constants is None):
            return None
        # A cursor makes its framework's checks as it opens, and it alone knows what it needs. One stands for all.
        cursor = self._cursor = self._open(planned, 0, constants, is_sample=item.tensors > 1)
        done = min(max(self.position - start, 0) // room, item.tensors - 1) if room else 0
        needs = cursor.memory, cursor.skip * (item.tensors - done)
        # It may have taken its memory already, and so only the first item's can wait.
        if item.tensors == 1 and self._open_cursors < _OPEN_CURSORS and not (cursor.memory and start):
            planned.cursor, self._cursor, self._open_cursors = cursor, None, self._open_cursors + 1
        self._close_cursor()
        return needs

    def _admit(self, memory: int, skip: int) -> None:
        self._skip += skip
        self._engine.limits.check("max_skip", self._skip, "this profile would have to draw and discard {:,} numbers")
        self._reservation.hold_cursor(memory)

    def _open(self, planned: _Planned, member: int, constants: Constants | None, is_sample: bool = False) -> Cursor:
        request = planned.item.member(member)
        done = 0 if is_sample else self.position - (planned.start + member * planned.room)
        offset = min(done, planned.nbytes) // request.recipe.dtype.itemsize if done > 0 else 0
        return planned.device.open(job_of(request, offset, constants))

    def fill(self, buffer: Bytes) -> Work:
        """Writes the next bytes. A buffer that does not end the result must hold a multiple of ALIGNMENT."""
        self._buffer, self._used = buffer, 0
        self._filling = self._filling or self._fill_all()
        return iter(self._filling.__next__, _Pause.BUFFER_FULL)  # type: ignore[arg-type]

    def _fill_all(self) -> Generator[Device | _Pause | None, None, None]:
        """The one fill loop. Only one tensor at a time has an open cursor that is being filled."""
        try:
            for planned in self._planned:
                item, device, nbytes, room = planned.item, planned.device, planned.nbytes, planned.room
                request, constants, end = item.request, planned.constants, planned.start + room * item.tensors
                if end <= self.position and request.state is None:
                    continue
                if planned.is_native and constants is None:
                    yield None
                    outcome = constants_of(request.recipe)
                    constants = outcome if isinstance(outcome, Constants) else (yield from outcome)
                self._device, dtype = device, request.recipe.dtype.dtype
                first = min((self.position - planned.start) // room, item.tensors - 1) if room else 0
                for member in range(first, item.tensors):
                    yield device
                    cursor = self._cursor = planned.cursor or self._open(planned, member, constants)
                    planned.cursor = None
                    if cursor.memory:
                        self._reservation.hold_cursor(cursor.memory)
                    left = planned.start + member * room + nbytes - self.position
                    while left > 0:
                        out = self._buffer[self._used : self._used + min(left, _LONGEST_FILL)].view(dtype)
                        count = cursor.fill(out)
                        if not 0 <= count <= out.size:
                            raise ValueError(f"its cursor claims {count} elements of {out.size}")
                        written = count * out.itemsize
                        left, self._used, self.position = left - written, self._used + written, self.position + written
                        if left:
                            if self._used == self._buffer.size:
                                yield _Pause.BUFFER_FULL
                            yield device
                    if padding := room - nbytes:
                        self._buffer[self._used : self._used + padding] = 0
                        self._used, self.position = self._used + padding, self.position + padding
                    while request.state is not None and self.next_state is None:
                        self.next_state = state_after(request.state) if planned.is_native else cursor.next_state()
                        if self.next_state is None:
                            yield device
                    self._close_cursor()
                    if self._used == self._buffer.size and self.position < self.total:
                        yield _Pause.BUFFER_FULL
        except Exception as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> TensorgenError:
        """What an exception means for the call. A device that raises anything but our own errors has failed."""
        if isinstance(error, TensorgenError):
            return error
        if self._device is not self._engine.host:
            return self._engine.registry.fail(self._device, error)
        if isinstance(error, MemoryError):
            return ResourceExhausted("the host ran out of memory: --max-memory is more than it has", field="max_memory")
        raise error

    def _close_cursor(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor is not None:
            try:
                cursor.close()
            except Exception as error:
                self._failure(error)

    def close(self) -> None:
        """Closes the cursors, and gives back the reservation."""
        all_planned, self._planned, self._filling, self._buffer = self._planned, [], None, _NO_BUFFER
        try:
            self._close_cursor()
            for planned in all_planned:
                if planned.cursor is not None:
                    self._device, self._cursor = planned.device, planned.cursor
                    self._close_cursor()
        finally:
            self._reservation.close()
