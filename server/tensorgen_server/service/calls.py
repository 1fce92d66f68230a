"""The one path of every call, whatever its transport.

authenticate -> wait for a slot -> receive -> decode -> plan -> reserve memory -> fill in steps -> send
"""

from __future__ import annotations

import abc
import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.values.requests import CHUNK_BYTES
from tensorgen.values.steps import Steps
from tensorgen.wire.schema import MAX_WAIT
from tensorgen_server.backends.cpu import SMALL_BYTES
from tensorgen_server.engine.engine import Engine
from tensorgen_server.engine.limits import Reservation
from tensorgen_server.engine.plan import Order
from tensorgen_server.engine.queue import SlotQueue
from tensorgen_server.engine.shares import column_of
from tensorgen_server.engine.task import Task
from tensorgen_server.engine.workers import Runner, Workers
from tensorgen_server.service.security.tokens import Tokens
from tensorgen_server.service.stalls import Stalls
from tensorgen_server.service.telemetry.record import CallRecord

_T = TypeVar("_T")
_C = TypeVar("_C", bound="Call")

_log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_SILENT_SECONDS = 1.0


class Call(CallRecord, abc.ABC):
    """One call. A transport implements the abstract methods, and passes it to `Calls.run`."""

    disconnects: ClassVar[tuple[type[BaseException], ...]]
    """The exceptions that mean that the client has disconnected."""
    max_wait: float | None = None
    """How many seconds the call may wait for a slot. None means no limit."""
    until: int | None = None
    """Set if the SDK fetches one part of a result: the offset where the call may end. The first message has no data."""
    runner: Runner | None = None

    def __init__(self, method: str, metadata: Mapping[str, Any], engine: Engine, host: str, port: int | None) -> None:
        super().__init__(method, metadata, host, port)
        self.reservation = Reservation(engine.limits)
        self.task = Task(engine, self.reservation)

    def number(self, key: str, expected: str) -> int | None:
        """Returns the number in the metadata with this key, if there is one."""
        text = self.metadata.get(key)
        if not text:
            return None
        if not (text.isdecimal() and len(text) < 20):
            raise InvalidArgument.about(key, text, expected)
        return int(text)

    def asked_wait(self) -> float | None:
        """Returns the seconds for which the client is willing to wait for a slot, if it says so."""
        milliseconds = self.number(MAX_WAIT, "a number of milliseconds")
        return None if milliseconds is None else milliseconds / 1000

    def is_late(self) -> bool:
        """Returns whether a client that has disconnected did so because its deadline passed."""
        return False

    @abc.abstractmethod
    def subject(self) -> str:
        """Returns the subject of the client's certificate."""

    @abc.abstractmethod
    async def receive(self) -> Steps[Order]:
        """Reads the request, and returns the steps that decode it."""

    def describe(self, order: Order) -> Iterable[None]:
        """Returns the steps that prepare the headers of the result, once `task` is planned."""
        return ()

    @abc.abstractmethod
    def encode(self, offset: int, data: memoryview) -> bytes:
        """Returns the message for a piece of the result. It must copy the data, whose buffer is reused."""

    @abc.abstractmethod
    async def send(self, message: bytes) -> None:
        """Sends a message, and returns once the transport can take the next."""

    def keep_alive(self) -> None:
        """Shows proxies that the call is alive. It is called repeatedly after the call's first second."""

    @abc.abstractmethod
    def evict(self, error: TensorgenError, is_sending: bool) -> None:
        """Fails a call that is blocked in `send`, or else in `receive`. A blocked `receive` must then end."""


class Calls:
    """The calls of one server. Only the event loop's thread may use it."""

    is_draining = False

    def __init__(
        self,
        engine: Engine,
        workers: Workers,
        tokens: Tokens | None,
        report: Callable[[CallRecord], None],
        replica: str,
    ) -> None:
        self.engine = engine
        self.replica = replica
        """The name by which clients tell this server from others behind one target."""
        self.active: set[Call] = set()
        """The calls that have not been reported yet."""
        self.queue = SlotQueue(engine.limits)
        self._workers = workers
        self._tokens = tokens
        self._report = report
        self._stalls = Stalls(engine.limits)

    async def run(self, call: _C, serve: Callable[[_C], Awaitable[None]]) -> None:
        """Serves a call, records its error if it fails, and reports it. The transport must then call `release`."""
        self.active.add(call)
        try:
            await serve(call)
        except TensorgenError as error:
            call.fail(error)
        except call.disconnects:
            if call.error is None:
                call.code = "DEADLINE_EXCEEDED" if call.is_late() else "CANCELLED"
            raise asyncio.CancelledError from None
        except Exception:
            _log.exception("a call failed", extra={"facts": {"request_id": call.request_id}})
            call.fail(TensorgenError(f"an internal error; the server's log has it under {call.request_id}"))
        finally:
            self.report(call)

    def authenticate(self, call: Call) -> None:
        """Identifies the caller. Callers without a name are told apart by IP address when slots are shared out.

        Raises:
            Unauthenticated: The call lacks a known token.
        """
        if self.engine.limits.settings.tls_client_ca:
            call.caller = call.subject()
        if self._tokens is not None:
            call.token_name = self._tokens.caller_of(call.metadata.get("authorization", ""))
            call.caller = call.token_name or call.caller
        call.reservation.caller = column_of(call.caller or call.host)

    async def answer(self, call: Call) -> None:
        """Computes and sends the result of a call."""
        await self.queue.take_slot(call.reservation, call.max_wait)
        decoding = await self._wait_on_client(call, call.receive())
        task = call.task
        runner = call.runner = Runner(self._workers)
        runner.start(self._plan(call, decoding))
        await runner.finish()
        if call.until is not None:
            await self._send(call, call.encode(task.position, memoryview(b"")))
        end = min(task.end, call.until or task.end)
        chunk = np.empty(min(task.end - task.position, CHUNK_BYTES), np.uint8)
        runner.start(task.fill(chunk), is_small=chunk.size <= SMALL_BYTES)
        while True:
            await runner.finish()
            message = call.encode(task.position - chunk.size, chunk.data)
            if task.position >= end:
                return await self._send(call, message)
            chunk = chunk[: task.end - task.position]
            runner.start(task.fill(chunk))  # computes the next chunk while this one is on the wire
            await self._send(call, message)
            del message

    @staticmethod
    def _plan(call: Call, decoding: Steps[Order]) -> Steps[None]:
        order = yield from decoding
        yield from call.task.plan(order)
        call.device = call.task.devices[0].name if order.items else "cpu"
        yield from call.describe(order)

    async def _send(self, call: Call, message: bytes) -> None:
        call.sent += len(message)  # first, since a client that has the message may cancel before the write returns
        await self._wait_on_client(call, call.send(message), len(message))

    async def _wait_on_client(self, call: Call, waiting: Awaitable[_T], unread: int | None = None) -> _T:
        self.allow_eviction(call, unread)
        try:
            result = await waiting
        finally:
            self._stalls.end(call.reservation)
        if call.error is not None:
            raise call.error
        return result

    def allow_eviction(self, call: Call, unread: int | None) -> None:
        """Marks a call as waiting for its client: to read a message of `unread` bytes, or if None to send a request."""

        def evict(error: TensorgenError) -> None:
            call.evict(error, is_sending=unread is not None)
            self.report(call)
            self._free(call)

        self._stalls.begin(call.reservation, unread, evict)

    def report(self, call: Call) -> None:
        """Logs and counts a call that has ended, once."""
        if call in self.active:
            self.active.remove(call)
            call.seconds = time.perf_counter() - call.started
            self._report(call)

    def release(self, call: Call) -> None:
        """Stops a call's work, and releases its slot and its memory to waiting calls."""
        self._stalls.end(call.reservation)
        self._free(call)
        self.queue.advance()

    @staticmethod
    def _free(call: Call) -> None:
        if call.runner is None:
            call.task.close()
        else:
            call.runner.stop(call.task.close)

    async def supervise(self) -> None:
        """Does the periodic work until it is cancelled. One timer for all calls is cheaper than timers for each."""
        limits = self.engine.limits
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._stalls.evict_overdue()
            if limits.processes > 1:  # another process cannot evict this one's calls or cache entries
                limits.streams.serve_other_processes(min_free=1)
                limits.memory.serve_other_processes(min_free=0)
            self.queue.advance()
            silent_since = time.perf_counter() - _SILENT_SECONDS
            for call in self.active:
                if call.started < silent_since:
                    call.keep_alive()
