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
from tensorgen.remote.split import POLL_SECONDS, Split, is_worth_splitting
from tensorgen.remote.transfer import Transfer
from tensorgen.values.arguments import Array, as_timeout
from tensorgen.values.errors import DeadlineExceeded, TensorgenError, Unavailable
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import DeviceInfo, Header, Request
from tensorgen.values.seeds import SeedLike
from tensorgen.wire import decode


class AsyncClient(RemoteClient, Operations[Coroutine[Any, Any, Array]]):
    """Fetches tensors with asyncio. It takes the arguments of `Client`, and has the same methods.

    Await every method except `stream`, `lazy` and `generator`. Each event loop gets its own connections. Do not fork
    while the client is in use.

    Args:
        target: The `host:port` of a server, a proxy or a DNS name, or a list of them.
        timeout: Seconds for each call, including its retries and its wait for a busy server. Default: no limit.
        token: A bearer token. A pickle of the client includes it. Default: the variable `TENSORGEN_TOKEN`.
        token_file: A file whose first line is the token. The client reads it for each call.
        tls: A `Tls`, or True to trust the public certificate authorities. Default: no TLS.
        retry: How to retry when a server cannot be reached. Default: `Retry()`.

    Raises:
        InvalidArgument: An argument is malformed, both `token` and `token_file` are given, or a file is unreadable.

    Example:
        >>> import asyncio
        >>> async def main():
        ...     async with tensorgen.AsyncClient("localhost:50051") as client:
        ...         return await asyncio.gather(client.randperm(4, seed=7), client.linspace(0, 1, 3))
        >>> asyncio.run(main())
        [array([0, 2, 1, 3]), array([0. , 0.5, 1. ], dtype=float32)]
    """

    _is_asynchronous = True

    async def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> Array:
        return (await self._fetch(request_of(recipe, device, select), out))[0]

    def stream(self, recipe: Recipe, *, device: str | None = None, select: Any = None) -> AsyncStream:
        """Creates a stream that fetches a tensor in chunks, so that memory use does not depend on its size.

        Args:
            recipe: The recipe of the tensor.
            device: The device that computes the tensor. It never changes the values. Default: the server's default.
            select: A NumPy index. The result is `tensor[select]`, and only that part is computed.

        Returns:
            An asynchronous iterator of flat arrays, in C order. The call starts when you first use it.

        Raises:
            InvalidArgument: `recipe` is not a recipe, or `select` is not an index of its tensor.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         async with client.stream(tensorgen.Bernoulli(10**7, 0.25, seed=7)) as chunks:
            ...             return sum([int(chunk.sum()) async for chunk in chunks])
            >>> asyncio.run(main())
            2500028
        """
        return AsyncStream(self._chunks(Transfer.of(request_of(recipe, device, select))))

    async def batch(self, recipes: Iterable[Recipe], *, device: str | None = None) -> list[Array]:
        """Fetches many tensors with few messages.

        The arrays share one allocation, which is freed when the last of them is. Neighbouring recipes that differ
        only in seed or stream are the cheapest.

        Args:
            recipes: The recipes of the tensors.
            device: The device that computes them. Default: the server's default.

        Returns:
            One array for each recipe, in the same order.

        Raises:
            InvalidArgument: A member is invalid. The error's `position` says which one.
            ResourceExhausted: The results do not fit in this process's memory, or exceed a limit of the server.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         return await client.batch([tensorgen.Randperm(4, seed=7, stream=epoch) for epoch in range(2)])
            >>> asyncio.run(main())
            [array([0, 2, 1, 3]), array([0, 3, 1, 2])]
        """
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
        """Wraps a recipe in an object that fetches only the elements that you index.

        Args:
            recipe: The recipe of the tensor.
            device: The device that computes the elements. Default: the server's default.

        Returns:
            The lazy tensor. Indexing it returns an awaitable.

        Raises:
            InvalidArgument: `recipe` is not a recipe.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         return await client.lazy(tensorgen.Randperm(10**12, seed=7))[:3]
            >>> asyncio.run(main())
            array([919789889912, 913810192218, 470304995621])
        """
        return Lazy(self, recipe, device)

    def generator(
        self, seed: SeedLike | None = None, *, profile: str = "native", gpu: Gpu | str | None = None, like: Any = None
    ) -> AsyncGenerator:
        """Creates a generator, whose calls continue one random sequence, as a framework's calls do after seeding.

        Args:
            seed: The seed. Default: a random one.
            profile: The name of the `Profile` whose numbers to produce. With `like`, the default is the profile that
                matches that generator.
            gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.
            like: A `torch.Generator`, `np.random.Generator`, `np.random.RandomState` or `random.Random`. The new
                generator starts from a copy of its state.

        Returns:
            A generator whose random methods are awaited.

        Raises:
            InvalidArgument: Both `seed` and `like` are given, or `profile` does not match `like`.
            Unsupported: The profile has no generator, or `like` uses an algorithm that no profile has.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         return await client.generator(42, profile="numpy").uniform(2)
            >>> asyncio.run(main())
            array([0.77395605, 0.43887844])
        """
        return AsyncGenerator(self._fetch, seed, profile, gpu, like)

    async def devices(self) -> list[DeviceInfo]:
        """Lists the devices that can compute tensors, and the backends that failed to load.

        Returns:
            One entry for each device or failed backend.

        Raises:
            Unavailable: No server could be reached.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         return [device.name for device in await client.devices() if device.is_default]
            >>> asyncio.run(main())
            ['cpu']
        """
        return decode.devices(await _ask(Attempts(self._replicas, "ListDevices", self._replicas.deadline()), b""))

    async def wait_until_ready(self, timeout: float | None = None) -> None:
        """Waits until a server accepts calls. Use it in a program that may start before its server.

        Args:
            timeout: Seconds to wait. Default: the client's `timeout`, or no limit if it has none.

        Raises:
            Unavailable: No server was ready in time.
            Unauthenticated: The server does not accept the client's token.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         await client.wait_until_ready(timeout=30)
            >>> asyncio.run(main())
        """
        readiness = Readiness(self._replicas, as_timeout(timeout))
        while True:
            try:
                await _ask(readiness.attempts(), b"")
                return
            except (Unavailable, DeadlineExceeded) as error:
                await asyncio.sleep(readiness.delay_after(error))

    async def close(self) -> None:
        """Closes the connections. Running and later calls raise `TensorgenError`.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     client = tensorgen.AsyncClient("localhost:50051")
            ...     await client.close()
            >>> asyncio.run(main())
        """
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
            # Before sending, yield once so that the other tasks of this event loop iteration can join the batch.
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
            while not split.is_complete:
                tasks += [asyncio.create_task(_fill_part(part, buffer)) for part in split.new_parts()]
                timer = asyncio.get_running_loop().call_later(POLL_SECONDS, changed.set)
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
    """Returns the failure that an exception stands for, or None if the caller's own task was cancelled.

    grpcio also raises CancelledError for the calls of a channel that was closed.
    """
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
