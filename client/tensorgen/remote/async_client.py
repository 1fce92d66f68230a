"""The asyncio client."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
from collections import abc
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from tensorgen.api.generator import AsyncGenerator
from tensorgen.api.lazy import Lazy
from tensorgen.api.operations import Operations, batch_of, request_of
from tensorgen.api.streams import AsyncStream
from tensorgen.arrays.results import BatchResult, Result
from tensorgen.arrays.shards import is_distributed, local_part
from tensorgen.remote.attempts import ONE_ROUND, Attempts, Failure, Readiness
from tensorgen.remote.base import RemoteClient
from tensorgen.remote.batches import Batches
from tensorgen.remote.coalescing import PATIENCE_SECONDS, SharedBatch, Ticket, can_coalesce
from tensorgen.remote.parts import Part
from tensorgen.remote.split import LOOK_SECONDS, Split, is_worth_splitting
from tensorgen.remote.transfer import Transfer
from tensorgen.values.arguments import Array, as_timeout
from tensorgen.values.errors import DeadlineExceeded, TensorgenError, Unavailable
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import DeviceInfo, Header, Request
from tensorgen.values.seeds import SeedLike
from tensorgen.wire import decode


class AsyncClient(RemoteClient, Operations[Coroutine[Any, Any, Array]]):
    """`Client` for asyncio: the same methods and arguments, to be awaited. Each event loop gets its own connections."""

    _is_asynchronous = True

    async def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> Array:
        return (await self._fetch(request_of(recipe, device, select), out))[0]

    def stream(self, recipe: Recipe, *, device: str | None = None, select: Any = None) -> AsyncStream:
        """The result as flat arrays, for `async for`."""
        return AsyncStream(self._chunks(Transfer.of(request_of(recipe, device, select))))

    async def batch(self, recipes: Iterable[Recipe], *, device: str | None = None) -> list[Array]:
        """Many tensors in few messages. The arrays share one allocation, which lives as long as any of them."""
        requests = batch_of(recipes, device)
        result = BatchResult(requests)
        batches, deadline = Batches(requests, result), self._replicas.deadline()
        for transfer, buffer in batches:
            try:
                await self._fill(transfer, buffer, deadline)
            except TensorgenError as error:
                batches.fail(error)
        return result.arrays

    def lazy(self, recipe: Recipe, *, device: str | None = None) -> Lazy[Coroutine[Any, Any, Array]]:
        """A tensor whose indexing is awaited, and fetches only that part."""
        return Lazy(self, recipe, device)

    def generator(
        self, seed: SeedLike | None = None, *, profile: str = "native", gpu: Gpu | str | None = None, like: Any = None
    ) -> AsyncGenerator:
        """A sequence of calls, such as a framework makes after being seeded once.

        With `like`, it goes on from a live generator of torch, NumPy or Python, in that one's profile.
        """
        return AsyncGenerator(self._fetch, seed, profile, gpu, like)

    async def devices(self) -> list[DeviceInfo]:
        """The devices, and the backends that did not load."""
        return decode.devices(await _ask(Attempts(self._replicas, "ListDevices", self._replicas.deadline()), b""))

    async def wait_until_ready(self, timeout: float | None = None) -> None:
        """Waits until a server takes calls. See `Client.wait_until_ready`."""
        readiness = Readiness(self._replicas, as_timeout(timeout))
        while True:
            try:
                await _ask(readiness.attempts(), b"")
                return
            except (Unavailable, DeadlineExceeded) as error:
                await asyncio.sleep(readiness.delay_after(error))

    async def close(self) -> None:
        """Closes the connections. Calls that are still running raise TensorgenError."""
        for link in self._replicas.close():
            await link.close_async()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def _fetch(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        if out is not None and is_distributed(out):
            return out, (await self._fetch(*local_part(request, out)))[1]
        result, deadline = Result(request, out), self._replicas.deadline()
        if can_coalesce(request):
            result.buffer.data[:] = await self._fetch_small(request, deadline)
            return result.finish(), None
        transfer = Transfer.of(request)
        fill = self._fill_in_parts if is_worth_splitting(transfer, self._replicas) else self._fill
        next_state = await fill(transfer, result.buffer, deadline)
        return result.finish(), next_state

    async def _fetch_small(self, request: Request, deadline: float | None) -> memoryview:
        woken = asyncio.Event()
        coalescer, ticket = self._replicas.coalescer(), Ticket(request, woken.set)
        leave, patience = functools.partial(coalescer.leave, ticket), None
        try:
            # A sender first lets the other tasks of this iteration of the event loop join it.
            await (woken.wait() if coalescer.join(ticket) else asyncio.sleep(0))
            if ticket.data is not None:
                return ticket.data
            patience = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, leave)
            if coalescer.gather(ticket):
                with contextlib.suppress(TensorgenError):
                    batch = SharedBatch(ticket)
                    await _fill(batch.transfer, batch.buffer, Attempts(self._replicas, "Batch", deadline, ONE_ROUND))
                    return batch.deliver()
                leave()
            transfer, attempts = Transfer.of(request), Attempts(self._replicas, "Fetch", deadline)
            return transfer.accept_whole(await _ask(attempts, transfer.begin_attempt(), leave))
        finally:
            leave()
            if patience is not None:
                patience.cancel()

    async def _fill(self, transfer: Transfer, buffer: NDArray[np.uint8], deadline: float | None) -> bytes | None:
        await _fill(transfer, buffer, Attempts(self._replicas, transfer.method, deadline))
        return transfer.next_state

    async def _fill_in_parts(
        self, transfer: Transfer, buffer: NDArray[np.uint8], deadline: float | None
    ) -> bytes | None:
        changed, tasks = asyncio.Event(), list[asyncio.Task[None]]()
        split = Split(transfer, self._replicas, deadline, changed.set)
        try:
            while not split.is_whole:
                tasks += [asyncio.create_task(_fill_part(part, buffer)) for part in split.new_parts()]
                timer = asyncio.get_running_loop().call_later(LOOK_SECONDS, changed.set)
                await changed.wait()
                changed.clear()
                timer.cancel()
            return split.next_state
        finally:
            split.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _chunks(self, transfer: Transfer) -> abc.AsyncGenerator[tuple[Header, Array], None]:
        attempts = Attempts(self._replicas, transfer.method, self._replicas.deadline())
        async with contextlib.aclosing(_receive(transfer, attempts)) as messages:
            async for data in messages:
                yield transfer.chunk(data)


async def _fill(transfer: Transfer, buffer: NDArray[np.uint8], attempts: Attempts) -> None:
    async for data in _receive(transfer, attempts):
        transfer.store(data, buffer)


async def _fill_part(part: Part, buffer: NDArray[np.uint8]) -> None:
    try:
        async with contextlib.aclosing(_receive(part.transfer, part)) as messages:
            async for data in messages:
                part.transfer.store(data, buffer)
                if not part.advance(await part.answer.initial_metadata()):
                    break
        part.finish()
    except BaseException as error:
        part.finish(error)


def _failure_of(attempts: Attempts, exception: BaseException) -> Failure | None:
    """grpcio cancels the calls of a channel that is closed, which must not pass for a cancel of the caller's task."""
    task = asyncio.current_task()
    if sys.version_info >= (3, 11) and isinstance(exception, asyncio.CancelledError) and task and task.cancelling():
        return None
    return attempts.failure_of(exception)


async def _ask(attempts: Attempts, request: bytes, on_failure: Callable[[], None] = lambda: None) -> bytes:
    """Returns the response of a unary method."""
    while True:
        try:
            answer: bytes = await attempts.call(request)
            return answer
        except (grpc.RpcError, asyncio.CancelledError) as exception:
            if (failure := _failure_of(attempts, exception)) is None:
                raise
        on_failure()
        await asyncio.sleep(attempts.delay_after(failure))


async def _receive(transfer: Transfer, attempts: Attempts) -> abc.AsyncGenerator[memoryview, None]:
    """Yields the data of each message, over as many attempts as it takes."""
    if transfer.is_unary:
        yield transfer.accept_whole(await _ask(attempts, transfer.begin_attempt()))
        return
    while True:
        call = attempts.call(transfer.begin_attempt())
        try:
            async for raw in call:
                yield transfer.accept(raw)
            transfer.check_whole()
            return
        except (grpc.RpcError, asyncio.CancelledError) as exception:
            if (failure := _failure_of(attempts, exception)) is None:
                raise
        finally:
            call.cancel()
        await asyncio.sleep(attempts.delay_after(failure, transfer.received))
