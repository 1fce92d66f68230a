"""The asyncio client."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import os
from collections import abc
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from tensorgen.api.generator import AsyncGenerator
from tensorgen.api.lazy import Lazy
from tensorgen.api.operations import Operations, batch_of
from tensorgen.api.streams import AsyncStream
from tensorgen.arrays.results import BatchResult, Result
from tensorgen.arrays.shards import is_distributed, local_part
from tensorgen.remote.attempts import Attempts
from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.parts import Part
from tensorgen.remote.replicas import Replicas
from tensorgen.remote.split import LOOK_SECONDS, Split, is_worth_splitting
from tensorgen.remote.transfer import Transfer, batch_transfers
from tensorgen.values.arguments import Array, ScalarLike
from tensorgen.values.errors import TensorgenError
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import DeviceInfo, Header, Request
from tensorgen.wire import decode


class AsyncClient(Operations[Coroutine[Any, Any, Array]]):
    """`Client` for asyncio: the same methods and arguments, to be awaited. Each event loop gets its own connections."""

    def __init__(
        self,
        target: str | Sequence[str] = "localhost:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        tls: Tls | bool | None = None,
        retry: Retry | None = None,
    ) -> None:
        self._replicas = Replicas(target, timeout, token, tls, retry, asynchronous=True, token_file=token_file)
        self._replicas.check_credentials()

    def _without_secrets(self) -> AsyncClient:
        twin = copy.copy(self)
        twin._replicas = self._replicas.without_secrets()
        return twin

    async def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> Array:
        return (await self._fetch(Request.of(recipe, device, select), out))[0]

    def stream(self, recipe: Recipe, *, device: str | None = None, select: Any = None) -> AsyncStream:
        """The result as flat arrays, for `async for`."""
        return AsyncStream(self._chunks(Transfer.of(Request.of(recipe, device, select))))

    async def batch(self, recipes: Iterable[Recipe], *, device: str | None = None) -> list[Array]:
        """Many tensors in few messages. The arrays share one allocation, which lives as long as any of them."""
        requests = batch_of(recipes, device)
        result = BatchResult(requests)
        for first, transfer, buffer in batch_transfers(requests, result):
            try:
                await self._fill(transfer, buffer)
            except TensorgenError as error:
                raise (error if error.position is None else error.in_batch(first + error.position)) from None
        return result.arrays

    def lazy(self, recipe: Recipe, *, device: str | None = None) -> Lazy[Coroutine[Any, Any, Array]]:
        """A tensor whose indexing is awaited, and fetches only that part."""
        return Lazy(self, recipe, device)

    def generator(
        self, seed: ScalarLike | None = None, *, profile: str = "native", gpu: Gpu | str | None = None, like: Any = None
    ) -> AsyncGenerator:
        """A sequence of calls, such as a framework makes after being seeded once.

        With `like`, it goes on from a torch.Generator, np.random.Generator or RandomState, in that one's profile.
        """
        return AsyncGenerator(self._fetch, seed, profile, gpu, like)

    async def devices(self) -> list[DeviceInfo]:
        """The devices, and the backends that did not load."""
        return decode.devices(await _ask(await self._attempts("ListDevices"), b""))

    async def close(self) -> None:
        """Closes the connections."""
        for channel in self._replicas.release():
            await channel.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def _close_stale(self) -> None:
        for channel in self._replicas.release_stale():
            await channel.close()

    async def _attempts(self, method: str) -> Attempts:
        await self._close_stale()
        return Attempts(self._replicas, method)

    async def _fetch(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        if is_distributed(out):
            return out, (await self._fetch(*local_part(request, out)))[1]
        result, transfer = Result(request, out), Transfer.of(request)
        if transfer.is_unary:
            raw = await _ask(await self._attempts(transfer.method), transfer.begin_attempt())
            transfer.store(transfer.accept_whole(raw), result.buffer)
            return result.finish(), transfer.next_state
        fill = self._fill_in_parts if is_worth_splitting(transfer, self._replicas) else self._fill
        next_state = await fill(transfer, result.buffer)
        return result.finish(), next_state

    async def _fill(self, transfer: Transfer, buffer: NDArray[np.uint8]) -> bytes | None:
        async for data in _receive(transfer, await self._attempts(transfer.method)):
            transfer.store(data, buffer)
        return transfer.next_state

    async def _fill_in_parts(self, transfer: Transfer, buffer: NDArray[np.uint8]) -> bytes | None:
        await self._close_stale()
        changed, tasks = asyncio.Event(), list[asyncio.Task[None]]()
        split = Split(transfer, self._replicas, changed.set)
        try:
            while not split.is_whole:
                tasks += [asyncio.create_task(_fill_part(part, buffer)) for part in split.new_parts()]
                timer = asyncio.get_running_loop().call_later(LOOK_SECONDS, changed.set)
                await changed.wait()
                changed.clear()
                timer.cancel()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return split.next_state

    async def _chunks(self, transfer: Transfer) -> abc.AsyncGenerator[tuple[Header, Array], None]:
        async with contextlib.aclosing(_receive(transfer, await self._attempts(transfer.method))) as messages:
            async for data in messages:
                yield transfer.chunk(data)


async def _fill_part(part: Part, buffer: NDArray[np.uint8]) -> None:
    try:
        async with contextlib.aclosing(_receive(part.transfer, part)) as messages:
            async for data in messages:
                part.transfer.store(data, buffer)
                if not part.advance(await part.answer.initial_metadata()):
                    break
        part.finish()
    except BaseException as error:  # such as the cancelling of its call when the client is closed
        part.finish(error)


async def _ask(attempts: Attempts, request: bytes) -> bytes:
    """The answer of a unary method."""
    while True:
        try:
            answer: bytes = await attempts.call(request)
            return answer
        except grpc.RpcError as failure:
            await asyncio.sleep(attempts.delay_after(failure))


async def _receive(transfer: Transfer, attempts: Attempts) -> abc.AsyncGenerator[memoryview, None]:
    if transfer.is_unary:
        yield transfer.accept_whole(await _ask(attempts, transfer.begin_attempt()))
        return
    while True:
        call = attempts.call(transfer.begin_attempt(), transfer.hints)
        try:
            async for raw in call:
                yield transfer.accept(raw)
            transfer.check_whole()
            return
        except grpc.RpcError as failure:
            await asyncio.sleep(attempts.delay_after(failure, transfer.received))
        finally:
            call.cancel()
