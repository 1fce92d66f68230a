"""The work of one call: planned in steps, and then filled in steps."""

from __future__ import annotations

import enum
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensorgen.values.errors import InvalidArgument, ResourceExhausted, TensorgenError
from tensorgen.values.requests import ALIGNMENT
from tensorgen.values.steps import Steps
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.cursors.held import HeldCursor
from tensorgen_server.engine.admission import Reservation
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.items import KNOWN_PER_STEP, Item, Order
from tensorgen_server.engine.tables import kept_constants
from tensorgen_server.interface import Cursor, Device
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import state_after
from tensorgen_server.operations.planning import table_bytes

Work: TypeAlias = Iterator[Device | None]
"""Each `next` takes one short step, and gives the device of the following one; or None if that one is Python's."""

_LONGEST_FILL = 256 * 2**20
"""The most bytes that a cursor is offered, so that Ctrl-C is noticed while a huge array is filled."""

_SEEDS_PER_STEP = 128
_OPEN_CURSORS = 32
"""How many of the cursors that planning opens are kept for filling. Each of the others is opened again in its turn."""

_NO_BUFFER = np.empty(0, np.uint8)


class _Pause(enum.Enum):
    BUFFER_FULL = enum.auto()


_Filling: TypeAlias = Generator[Device | _Pause | None, None, None]


@dataclass(slots=True)
class _Planned:
    """An item, and its place in the call."""

    item: Item
    device: Device
    tensors: int
    start: int
    """Where its first tensor starts in the call's bytes."""
    room: int
    """The size of each tensor, with padding."""
    cursor: Cursor | None = None
    """Of its first tensor, if that is already open."""


class Task:
    """First `plan`, and then `fill` one buffer after another. Nothing happens but in the steps that those return.

    Only one thread at a time may use a task, and `close` must be the last thing done.
    """

    def __init__(self, engine: Engine, reservation: Reservation) -> None:
        self.position = self.total = 0
        """The bytes of the result that are made, and all of them."""
        self.next_state: bytes | None = None
        """For a generator's call, known once the last buffer is full."""
        self._engine, self._reservation, self._device = engine, reservation, engine.host
        self._planned: list[_Planned] = []
        self._filling: _Filling | None = None
        self._buffer: Bytes = _NO_BUFFER
        self._used = self._skip = self._open_cursors = 0
        self._cursor: Cursor | None = None
        self._leave_shuffle: Callable[[], None] | None = None

    @property
    def devices(self) -> list[Device]:
        """The device that computes each item."""
        return [planned.device for planned in self._planned]

    def plan(self, order: Order) -> Steps[None]:
        """Checks every tensor, picks its device, and admits the memory and the draws that filling will take."""
        items, self.position, is_batch = order
        host, total = self._engine.host, 0
        for item in items:
            tensors, room = len(item.seeds) or 1, item.template.room if is_batch else item.template.nbytes
            self._planned.append(_Planned(item, host, tensors, total, room))
            total += room * tensors
        self.total = total
        self._engine.limits.check("max_response_bytes", total, "the result has {:,} bytes")
        if self.position:
            unit = ALIGNMENT if is_batch else items[0].template.request.recipe.dtype.itemsize
            if self.position % unit or not 0 <= self.position <= total:
                raise InvalidArgument.about("offset", self.position, f"a multiple of {unit} from 0 to {total}")
        before, is_step_over = 0, False
        for count, planned in enumerate(self._planned, 1):
            if is_step_over:
                yield
            template, member, memory, skip = planned.item.template, 0, 0, 0
            is_step_over = template.kernel is None or count % KNOWN_PER_STEP == 0
            try:
                self._device = host
                if not template.is_checked:
                    template.check()
                self._device = planned.device = self._engine.device_for(template.request)
                if not template.is_native or (planned.device is not host and template.constants is not None):
                    memory, skip = self._needs(planned)
                elif template.constants is None:
                    memory = table_bytes(template.request.recipe)
                if planned.tensors > 1 and not template.is_native:  # native takes any seed and stream
                    for member in range(1, planned.tensors):
                        planned.item.member(member)
                        if member % _SEEDS_PER_STEP == 0:
                            yield
            except Exception as error:
                failure = self._failure(error)
                raise (failure.in_batch(before + member) if is_batch else failure) from None
            if memory or skip:
                self._admit(memory, skip)
            before += planned.tensors

    def _needs(self, planned: _Planned) -> tuple[int, int]:
        """The memory and the skipped draws of an item, which only a cursor knows. One stands for all its tensors.

        It also makes its framework's checks as it opens.
        """
        tensors, start, room = planned.tensors, planned.start, planned.room
        cursor = self._cursor = self._open(planned, 0, planned.item.template.constants, is_sample=tensors > 1)
        if cursor.memory and isinstance(cursor, HeldCursor) and cursor.key and tensors == 1 == len(self._planned):
            self._leave_shuffle = self._engine.shuffles.join(cursor, self._reservation)
        done = min((self.position - start) // room, tensors - 1) if room and self.position > start else 0
        needs = cursor.memory, cursor.skip * (tensors - done)
        # It may have taken its memory already, and so only the first item's can wait.
        if tensors == 1 and self._open_cursors < _OPEN_CURSORS and not (cursor.memory and start):
            planned.cursor, self._cursor, self._open_cursors = cursor, None, self._open_cursors + 1
        else:
            self._close_cursor()
        return needs

    def _admit(self, memory: int, skip: int) -> None:
        if skip:
            self._skip += skip
            problem = "this profile would have to draw and discard {:,} numbers"
            self._engine.limits.check("max_skip", self._skip, problem)
        self._reservation.hold_cursor(memory)

    def _open(self, planned: _Planned, member: int, constants: Constants | None, is_sample: bool = False) -> Cursor:
        request = planned.item.member(member)
        done = 0 if is_sample else self.position - (planned.start + member * planned.room)
        offset = min(done, planned.item.template.nbytes) // request.recipe.dtype.itemsize if done > 0 else 0
        return planned.device.open(job_of(request, offset, constants))

    def fill(self, buffer: Bytes) -> Work:
        """Writes the next bytes. A buffer that does not end the result must hold a multiple of ALIGNMENT."""
        self._buffer, self._used = buffer, 0
        self._filling = self._filling or self._fill_all()
        if self.position + buffer.size >= self.total:
            return self._filling  # type: ignore[return-value]  # the last buffer has no pause
        return iter(self._filling.__next__, _Pause.BUFFER_FULL)  # type: ignore[arg-type]

    def _fill_all(self) -> _Filling:
        """The one fill loop. Only one tensor at a time has an open cursor that is being filled."""
        host, step = self._engine.host, 1.0
        try:
            for planned in self._planned:
                item, tensors, room = planned.item, planned.tensors, planned.room
                share, size = tensors / item.template.per_step, tensors * room
                is_small = share < 1 and planned.device is host and item.template.request.state is None
                if is_small and planned.start == self.position and self._used + size < self._buffer.size:
                    if (step := step + share) > 1:  # small neighbours share a step
                        self._device, step = host, share
                        yield None  # it is mostly Python, which on a thread would only fight for the GIL
                    self._used = item.write(0, tensors, self._buffer, self._used, room)
                    self.position += size
                elif planned.start + size > self.position or item.template.request.state is not None:
                    step = 1.0
                    yield from self._fill_item(planned)
        except Exception as error:
            raise self._failure(error) from None

    def _fill_item(self, planned: _Planned) -> _Filling:
        template, device, room = planned.item.template, planned.device, planned.room
        constants = template.constants
        if template.is_native and constants is None:
            yield None
            constants = yield from kept_constants(template.request.recipe, self._engine.spare)
            template.keep(constants)
        self._device, is_small = device, template.kernel is not None and device is self._engine.host
        done = self.position - planned.start
        member = min(done // room, planned.tensors - 1) if done and room else 0
        while member < planned.tensors:
            yield device
            written = self._fill_small(planned, member) if is_small else 0
            if not written:
                yield from self._fill_by_cursor(planned, member, constants)
            member += written or 1
            if self._used == self._buffer.size and self.position < self.total:
                yield _Pause.BUFFER_FULL

    def _fill_small(self, planned: _Planned, first: int) -> int:
        """Writes as many whole tensors as make one step and fit the buffer, and returns how many."""
        item, room, buffer, used = planned.item, planned.room, self._buffer, self._used
        if self.position != planned.start + first * room:
            return 0
        template = item.template
        count = min(planned.tensors - first, (buffer.size - used) // room, template.per_step)
        self._used, self.position = item.write(first, count, buffer, used, room), self.position + count * room
        if count and template.request.state is not None:
            self.next_state = state_after(template.request.state)
        return count

    def _fill_by_cursor(self, planned: _Planned, member: int, constants: Constants | None) -> _Filling:
        device, template = planned.device, planned.item.template
        dtype, state = template.request.recipe.dtype.dtype, template.request.state
        cursor = self._cursor = planned.cursor or self._open(planned, member, constants)
        planned.cursor = None
        if cursor.memory:
            self._reservation.hold_cursor(cursor.memory)
        left = planned.start + member * planned.room + template.nbytes - self.position
        while left > 0:
            out = self._buffer[self._used : self._used + (left if left < _LONGEST_FILL else _LONGEST_FILL)].view(dtype)
            count = cursor.fill(out)
            if not 0 <= count <= out.size:
                raise ValueError(f"its cursor claims {count} elements of {out.size}")
            written = count * out.itemsize
            left, self._used, self.position = left - written, self._used + written, self.position + written
            if left:
                if self._used == self._buffer.size:
                    yield _Pause.BUFFER_FULL
                yield device
        while state is not None and self.next_state is None:
            self.next_state = state_after(state) if template.is_native else cursor.next_state()
            if self.next_state is None:
                yield device
        self._close_cursor()
        if padding := planned.room - template.nbytes:
            self._buffer[self._used : self._used + padding] = 0
            self._used, self.position = self._used + padding, self.position + padding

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
            leave, self._leave_shuffle = self._leave_shuffle, None
            self._reservation.close()
            if leave is not None:
                leave()

    def __enter__(self) -> Task:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
