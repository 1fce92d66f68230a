"""The base of the blocking clients, remote and in-process."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tensorgen.api.generator import Generator
from tensorgen.api.lazy import LazyTensor
from tensorgen.api.operations import Operations, batch_of, request_of
from tensorgen.api.streams import Stream
from tensorgen.arrays.results import BatchResult
from tensorgen.arrays.shards import is_distributed, local_part
from tensorgen.values.arguments import Array, as_timeout
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.profiles import Gpu
from tensorgen.values.recipes import Recipe
from tensorgen.values.requests import DeviceInfo, Request
from tensorgen.values.seeds import SeedLike

_C = TypeVar("_C", bound="BaseClient")


@runs_eagerly()
class BaseClient(Operations[Array]):
    """What `Client` and `LocalClient` have in common: annotate with this to accept either."""

    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> Array:
        return self._fetch(request_of(recipe, device, select), out)[0]

    def stream(self, recipe: Recipe, *, device: str | None = None, select: Any = None) -> Stream:
        """The result as flat arrays, one chunk after another, in constant memory."""
        return self._stream(request_of(recipe, device, select))

    def batch(self, recipes: Iterable[Recipe], *, device: str | None = None) -> list[Array]:
        """Many tensors in few messages. The arrays share one allocation, which lives as long as any of them."""
        requests = batch_of(recipes, device)
        result = BatchResult(requests)
        self._batch(requests, result)
        return result.arrays

    def lazy(self, recipe: Recipe, *, device: str | None = None) -> LazyTensor:
        """An array-like that fetches only what is indexed."""
        return LazyTensor(self, recipe, device)

    def generator(
        self, seed: SeedLike | None = None, *, profile: str = "native", gpu: Gpu | str | None = None, like: Any = None
    ) -> Generator:
        """A sequence of calls, such as a framework makes after being seeded once.

        With `like`, it goes on from a live generator of torch, NumPy or Python, in that one's profile.
        """
        return Generator(self._fetch, seed, profile, gpu, like)

    @abc.abstractmethod
    def devices(self) -> list[DeviceInfo]:
        """The devices, and the backends that did not load."""

    def wait_until_ready(self, timeout: float | None = None) -> None:
        """Waits until a server takes calls, for a program that may start before it. A `LocalClient` is always ready.

        Args:
            timeout: Seconds to wait. Default: the client's `timeout`, or without limit if it has none.

        Raises:
            Unavailable: No server was ready in time.
            Unauthenticated: The server does not accept the client's token.
        """
        as_timeout(timeout)

    @abc.abstractmethod
    def close(self) -> None:
        """Releases connections and devices."""

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _fetch(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        """The result, and for a generator's call the next state."""
        if out is not None and is_distributed(out):
            return out, self._fetch_plain(*local_part(request, out))[1]
        return self._fetch_plain(request, out)

    def _check_limits(self, request: Request) -> None:
        """Raises ResourceExhausted if a server will never accept this request, whose result must be small."""

    @abc.abstractmethod
    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        """The same, where `out` is no DTensor."""

    @abc.abstractmethod
    def _stream(self, request: Request) -> Stream:
        """Starts the result."""

    @abc.abstractmethod
    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        """Fills the result's buffer."""
