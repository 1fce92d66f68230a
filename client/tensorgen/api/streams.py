"""Results that arrive chunk by chunk."""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Generator

from tensorgen.values.arguments import Array
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import Header


class _Progress:
    """Tracks how much of a stream was delivered.

    A Python generator that has raised, or whose event loop has ended, looks finished. This class tells the difference.
    """

    header: Header

    def __init__(self) -> None:
        self._first: Array | None = None
        self._elements = 0
        self._failure: BaseException | None = None
        self._is_closed = False

    def _described(self, header: Header, chunk: Array) -> Array:
        self.header = header
        return chunk

    def _delivered(self, chunk: Array) -> Array:
        self._elements += chunk.size
        return chunk

    def _check_not_failed(self) -> None:
        if isinstance(self._failure, TensorgenError):
            raise self._failure
        if self._failure is not None:
            raise self._interrupted(f"by {type(self._failure).__name__}") from self._failure

    def _check_complete(self) -> None:
        if not hasattr(self, "header") or self._elements < math.prod(self.header.shape):
            how = "by close(), or the end of its `with` block" if self._is_closed else "when its event loop ended"
            raise self._interrupted(how)

    def _interrupted(self, how: str) -> TensorgenError:
        return TensorgenError(f"this stream was interrupted {how}, after {self._elements:,} elements: start another")


@runs_eagerly("__next__", "close")
class Stream(_Progress):
    """Iterates over a result as flat, writable arrays, in C order. Create one with `client.stream`.

    A stream never ends early without an error. After it has raised, every further read raises again.

    Attributes:
        header: The dtype, shape and seed of the result, and the device that computes it.

    Example:
        >>> with client.stream(tensorgen.Uniform((1000, 1000), seed=7)) as chunks:
        ...     chunks.header.shape, sum(chunk.size for chunk in chunks)
        ((1000, 1000), 1000000)
    """

    header: Header

    def __init__(self, chunks: Generator[tuple[Header, Array], None, None]) -> None:
        super().__init__()
        self._chunks = chunks
        self._first = self._described(*next(chunks))

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Array:
        self._check_not_failed()
        chunk, self._first = self._first, None
        try:
            while chunk is None or not chunk.size:
                chunk = self._described(*next(self._chunks))
            return self._delivered(chunk)
        except StopIteration:
            self._check_complete()
            raise
        except BaseException as error:
            self._failure = error
            raise

    def close(self) -> None:
        """Cancels the rest of the stream. Reading the rest then raises `TensorgenError`.

        Example:
            >>> chunks = client.stream(tensorgen.Uniform(10**10, seed=7))
            >>> first = next(chunks)
            >>> chunks.close()
        """
        self._first = None
        self._is_closed = True
        self._chunks.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncStream(_Progress):
    """Iterates over a result with `async for`, as a `Stream` does. Create one with `AsyncClient.stream`.

    The call starts when the stream is first awaited, entered with `async with`, or read.

    Attributes:
        header (Header): The description of the result. It is set once the call has started.

    Example:
        >>> import asyncio
        >>> async def main():
        ...     async with tensorgen.AsyncClient("localhost:50051") as client:
        ...         chunks = await client.stream(tensorgen.Uniform((1000, 1000), seed=7))
        ...         return chunks.header.shape, sum([chunk.size async for chunk in chunks])
        >>> asyncio.run(main())
        ((1000, 1000), 1000000)
    """

    def __init__(self, chunks: AsyncGenerator[tuple[Header, Array], None]) -> None:
        super().__init__()
        self._chunks = chunks

    async def __aenter__(self) -> AsyncStream:
        if not hasattr(self, "header"):
            self._first = await self._receive()
        return self

    def __await__(self) -> Generator[object, None, AsyncStream]:
        return self.__aenter__().__await__()

    def __aiter__(self) -> AsyncStream:
        return self

    async def __anext__(self) -> Array:
        chunk, self._first = self._first, None
        while chunk is None or not chunk.size:
            chunk = await self._receive()
        return self._delivered(chunk)

    async def _receive(self) -> Array:
        self._check_not_failed()
        try:
            return self._described(*await anext(self._chunks))
        except StopAsyncIteration:
            self._check_complete()
            raise
        except BaseException as error:
            self._failure = error
            raise

    async def close(self) -> None:
        """Cancels the rest of the stream. Reading the rest then raises `TensorgenError`.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with tensorgen.AsyncClient("localhost:50051") as client:
            ...         chunks = client.stream(tensorgen.Uniform(10**10, seed=7))
            ...         first = await anext(chunks)
            ...         await chunks.close()
            >>> asyncio.run(main())
        """
        self._first = None
        self._is_closed = True
        await self._chunks.aclose()

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
