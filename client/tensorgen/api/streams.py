"""Results that arrive chunk by chunk."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator

from tensorgen.values.arguments import Array
from tensorgen.values.requests import Header


class Stream:
    """Yields a result as flat, writable arrays. It raises rather than end early."""

    def __init__(self, chunks: Generator[tuple[Header, Array], None, None]) -> None:
        self._chunks = chunks
        self.header, first = next(chunks)
        """The dtype, shape and seed of the result, and the device that computes it."""
        self._first = first if first.size else None

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Array:
        chunk, self._first = self._first, None
        while chunk is None or not chunk.size:
            chunk = next(self._chunks)[1]
        return chunk

    def close(self) -> None:
        """Stops the work for what has not been read."""
        self._first = None
        self._chunks.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncStream:
    """A `Stream` for `async for`. Its `header` is there once it has been awaited, entered or read from."""

    header: Header

    def __init__(self, chunks: AsyncGenerator[tuple[Header, Array], None]) -> None:
        self._chunks = chunks
        self._first: Array | None = None

    async def __aenter__(self) -> AsyncStream:
        if not hasattr(self, "header"):
            self.header, self._first = await anext(self._chunks)
        return self

    def __await__(self) -> Generator[object, None, AsyncStream]:
        return self.__aenter__().__await__()

    def __aiter__(self) -> AsyncStream:
        return self

    async def __anext__(self) -> Array:
        chunk, self._first = self._first, None
        while chunk is None or not chunk.size:
            self.header, chunk = await anext(self._chunks)
        return chunk

    async def close(self) -> None:
        """Stops the work for what has not been read."""
        self._first = None
        await self._chunks.aclose()

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
