"""Results that arrive chunk by chunk."""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Generator

from tensorgen.values.arguments import Array
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import Header


class _Progress:
    """A generator that has raised, or whose event loop has ended, looks like one that is finished. This can tell."""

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

    def _check_whole(self) -> None:
        if not hasattr(self, "header") or self._elements < math.prod(self.header.shape):
            how = "by close(), or the end of its `with` block" if self._is_closed else "when its event loop ended"
            raise self._interrupted(how)

    def _interrupted(self, how: str) -> TensorgenError:
        return TensorgenError(f"this stream was interrupted {how}, after {self._elements:,} elements: start another")


@runs_eagerly("__next__", "close")
class Stream(_Progress):
    """Yields a result as flat, writable arrays. It raises rather than end early, however often it is asked."""

    header: Header
    """The dtype, shape and seed of the result, and the device that computes it."""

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
            self._check_whole()
            raise
        except BaseException as error:
            self._failure = error
            raise

    def close(self) -> None:
        """Stops the work for what has not been read. Reading any of that then raises."""
        self._first, self._is_closed = None, True
        self._chunks.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncStream(_Progress):
    """A `Stream` for `async for`. Its `header` is there once it has been awaited, entered or read from."""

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
            self._check_whole()
            raise
        except BaseException as error:
            self._failure = error
            raise

    async def close(self) -> None:
        """Stops the work for what has not been read. Reading any of that then raises."""
        self._first, self._is_closed = None, True
        await self._chunks.aclose()

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
