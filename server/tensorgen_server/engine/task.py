"""The work of one call, which is planned and then computed in short steps."""

from __future__ import annotations

import enum
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.values.requests import ALIGNMENT, padded
from tensorgen.values.steps import Steps
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.cursors.held import HeldCursor
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.engine.plan import Item, Order, Plan, plan
from tensorgen_server.interface import Cursor, Device
from tensorgen_server.operations.common.keys import state_after
from tensorgen_server.operations.planning import needs_key, table_bytes

Work: TypeAlias = Iterator[Device | None]
"""Each `next` runs one short step. It yields the device of the following step, or None if that is mostly Python."""

_MAX_FILL_BYTES = 256 * 2**20
"""The largest buffer that a cursor is given, so that Ctrl-C is noticed while a huge array is filled."""

_TINY_BYTES = 2**15
"""For a tensor of up to this size, most of the work is Python. On a thread it would only compete for the GIL."""

_SEEDS_PER_STEP = 128
_NO_BUFFER = np.empty(0, np.uint8)


class _Pause(enum.Enum):
    BUFFER_FULL = enum.auto()


_Filling: TypeAlias = Generator[Device | _Pause | None, None, None]


class _Entry(NamedTuple):
    """An item, its plan, and its offset in the call's result."""

    item: Item
    plan: Plan
    device: Device
    tensors: int
    start: int
    nbytes: int
    """The size of each tensor."""
    room: int
    """The size of each tensor, including its padding."""


class Task:
    """Computes one order: call `plan`, and then `fill` for one buffer after another.

    Both return iterators of steps, and do nothing until those are run. Only one thread at a time may use a task.
    """

    position = 0
    """The offset of the next byte to compute."""
    total = 0
    """The size of the result."""
    end = 0
    """The offset at which filling may stop: `total`, or just after the order's range."""
    next_state: bytes | None = None
    """The generator's next state, if the call has a generator. It is set once the last buffer is full."""

    _filling: _Filling | None = None
    _buffer: Bytes = _NO_BUFFER
    _used = 0
    _skip = 0
    _cursor: Cursor | None = None
    _leave_shuffle: Callable[[], None] | None = None

    def __init__(self, engine: Engine, reservation: Reservation) -> None:
        self._engine = engine
        self._reservation = reservation
        self._device = engine.host  # the one to blame for an exception
        self._entries: list[_Entry] = []

    @property
    def devices(self) -> list[Device]:
        """The device that computes each item."""
        return [entry.device for entry in self._entries]

    def plan(self, order: Order) -> Steps[None]:
        """Checks every tensor, picks its device, and reserves the memory that filling will take."""
        items, self.position, is_batch, length = order
        host, tensors_before = self._engine.host, 0
        for item in items:
            yield
            request, tensors, member = item.request, item.tensors, 0
            nbytes = request.nbytes
            room = padded(nbytes) if is_batch else nbytes
            start, self.total = self.total, self.total + room * tensors
            wanted = self.total if length is None else length
            self._engine.limits.check("max_response_bytes", wanted, "the result has {:,} bytes or more")
            if not is_batch:
                self._check_offset(request.recipe.dtype.itemsize)
            try:
                self._device = host
                entry = _Entry(item, plan(request), self._engine.device_for(request), tensors, start, nbytes, room)
                memory, skip = self._needs(entry, is_alone=len(items) == tensors == 1)
                if not request.recipe.profile.is_native:  # the native profile accepts any seed and stream
                    for member in range(1, tensors):
                        item.member(member)
                        if member % _SEEDS_PER_STEP == 0:
                            yield
            except Exception as error:
                failure = self._failure(error)
                raise (failure.in_batch(tensors_before + member) if is_batch else failure) from None
            if memory or skip:
                self._admit(memory, skip)
            self._entries.append(entry)
            tensors_before += tensors
        if is_batch:
            self._check_offset(ALIGNMENT)
        self.end = self.total if length is None else min(self.position + padded(length), self.total)

    def _check_offset(self, unit: int) -> None:
        if self.position % unit or not 0 <= self.position <= self.total:
            raise InvalidArgument.about("offset", self.position, f"a multiple of {unit} from 0 to {self.total}")

    def _needs(self, entry: _Entry, is_alone: bool) -> tuple[int, int]:
        """Returns the memory that an item needs, and the number of draws that it must discard.

        Except for the host's native kernels, only a cursor knows these. Opening a cursor also runs its framework's
        checks. A single tensor keeps that cursor for filling. In a batch, each cursor is reopened when its tensor is
        computed.
        """
        recipe = entry.item.request.recipe
        if recipe.profile.is_native and entry.plan.constants is None:
            return table_bytes(recipe), 0
        if recipe.profile.is_native and entry.device is self._engine.host:
            return 0, 0
        self._device = entry.device
        cursor = self._cursor = self._open(entry, 0, self.position - entry.start if entry.tensors == 1 else 0)
        if is_alone and isinstance(cursor, HeldCursor) and cursor.key:
            self._leave_shuffle = self._engine.shuffles.join(cursor, self._reservation)
        needs = cursor.memory, cursor.skip * (entry.tensors - self._first_member(entry))
        if not is_alone:
            self._close_cursor()
        return needs

    def _admit(self, memory: int, skip: int) -> None:
        self._skip += skip
        self._engine.limits.check("max_skip", self._skip, "this profile would have to draw and discard {:,} numbers")
        self._reservation.hold_cursor(memory)

    def _first_member(self, entry: _Entry) -> int:
        """Returns the first of an item's tensors that a resumed call still has to compute."""
        if self.position <= entry.start or not entry.room:
            return 0
        return min((self.position - entry.start) // entry.room, entry.tensors - 1)

    def _open(self, entry: _Entry, member: int, done_bytes: int) -> Cursor:
        request = entry.item.member(member)
        offset = min(max(done_bytes, 0), entry.nbytes) // request.recipe.dtype.itemsize
        return entry.device.open(job_of(request, offset, entry.plan.constants))

    def fill(self, buffer: Bytes) -> Work:
        """Writes the next bytes. A buffer that does not end the result must hold a multiple of ALIGNMENT."""
        self._buffer = buffer
        self._used = 0
        self._filling = self._filling or self._fill_all()
        if self.position + buffer.size >= self.total:
            return self._filling  # type: ignore[return-value]  # the last buffer has no pause
        return iter(self._filling.__next__, _Pause.BUFFER_FULL)  # type: ignore[arg-type]

    def _fill_all(self) -> _Filling:
        try:
            for entry in self._entries:
                request = entry.item.request
                if entry.start + entry.tensors * entry.room <= self.position and request.state is None:
                    continue
                if entry.plan.constants is not None or not request.recipe.profile.is_native:
                    yield from self._fill_item(entry)
                    continue
                for part in self._members(entry) if needs_key(request.recipe) else (entry,):
                    yield None
                    constants = yield from self._engine.cache.constants(part.item.request.recipe, request.state)
                    yield from self._fill_item(part._replace(plan=Plan.of(request, constants)))
        except Exception as error:
            raise self._failure(error) from None

    def _members(self, entry: _Entry) -> Iterator[_Entry]:
        """Yields an entry for each of an item's tensors that still has to be computed."""
        for member in range(self._first_member(entry), entry.tensors):
            item, start = Item(entry.item.member(member)), entry.start + member * entry.room
            yield entry._replace(item=item, tensors=1, start=start)

    def _fill_item(self, entry: _Entry) -> _Filling:
        """Writes an item's tensors, with the plan's kernel on the host or else with a cursor of the device."""
        item, (_, kernel), device, tensors, first_start, nbytes, room = entry
        self._device = device
        dtype = item.request.recipe.dtype
        state = item.request.state
        kernel = kernel if device is self._engine.host else None
        worker = None if kernel is not None and nbytes <= _TINY_BYTES else device
        for member in range(self._first_member(entry), tensors):
            start = first_start + member * room
            if kernel is None:
                yield worker
                cursor = self._cursor = self._cursor or self._open(entry, member, self.position - start)
                self._reservation.hold_cursor(cursor.memory)
            while (left := start + nbytes - self.position) > 0:
                if self._used == len(self._buffer):
                    yield _Pause.BUFFER_FULL
                yield worker
                out = self._buffer[self._used : self._used + min(left, _MAX_FILL_BYTES)]
                if kernel is None:
                    written = cursor.fill(out.view(dtype.dtype)) * dtype.itemsize
                    if not 0 <= written <= len(out):
                        raise ValueError(f"its cursor claims {written} bytes of {len(out)}")
                else:
                    kernel.write(item.key(member), (nbytes - left) // dtype.itemsize, out)
                    written = len(out)
                self._used += written
                self.position += written
            while state is not None and self.next_state is None:
                is_native = item.request.recipe.profile.is_native
                self.next_state = state_after(state) if is_native else cursor.next_state()
                if self.next_state is None:
                    yield worker
            if kernel is None:
                self._close_cursor()
            if padding := room - nbytes:
                self._buffer[self._used : self._used + padding] = 0
                self._used += padding
                self.position += padding

    def _failure(self, error: Exception) -> TensorgenError:
        """Returns the error for the caller. A device that raises anything but a TensorgenError has failed."""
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
        """Closes the cursor and releases the reservation. It may be called more than once."""
        self._entries = []
        self._filling = None
        self._buffer = _NO_BUFFER
        try:
            self._close_cursor()
        finally:
            leave, self._leave_shuffle = self._leave_shuffle, None
            self._reservation.close()
            if leave is not None:
                leave()

    def __enter__(self) -> Task:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
