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
    """Defines the methods that `Client` and `LocalClient` share. Annotate with this type to accept either.

    A client is a context manager, which closes it on exit.

    Example:
        >>> def make_noise(client: tensorgen.BaseClient, step: int) -> np.ndarray:
        ...     return client.normal(3, seed=7, stream=step)
        >>> make_noise(client, step=1)
        array([-1.1243486 ,  2.006639  ,  0.41590425], dtype=float32)
    """

    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> Array:
        return self._fetch(request_of(recipe, device, select), out)[0]

    def stream(self, recipe: Recipe, *, device: str | None = None, select: Any = None) -> Stream:
        """Starts to fetch a tensor in chunks, so that memory use does not depend on its size.

        Args:
            recipe: The recipe of the tensor.
            device: The device that computes the tensor. It never changes the values. Default: the server's default.
            select: A NumPy index. The result is `tensor[select]`, and only that part is computed.

        Returns:
            An iterator of flat arrays, in C order. Use it in a `with` block, so that leaving early stops the work.

        Raises:
            TensorgenError: The call could not start, for one of the reasons that `fetch` lists.

        Example:
            >>> with client.stream(tensorgen.Bernoulli(10**7, 0.25, seed=7)) as chunks:
            ...     sum(int(chunk.sum()) for chunk in chunks)
            2500028
        """
        return self._stream(request_of(recipe, device, select))

    def batch(self, recipes: Iterable[Recipe], *, device: str | None = None) -> list[Array]:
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
            >>> client.batch([tensorgen.Randperm(4, seed=7, stream=epoch) for epoch in range(2)])
            [array([0, 2, 1, 3]), array([0, 3, 1, 2])]
        """
        requests = batch_of(recipes, device)
        result = BatchResult(requests)
        self._batch(requests, result)
        return result.arrays

    def lazy(self, recipe: Recipe, *, device: str | None = None) -> LazyTensor:
        """Wraps a recipe in an array-like object that fetches only the elements that you index.

        Args:
            recipe: The recipe of the tensor.
            device: The device that computes the elements. Default: the server's default.

        Returns:
            The lazy tensor. Nothing has been fetched yet.

        Raises:
            InvalidArgument: `recipe` is not a recipe.

        Example:
            >>> table = client.lazy(tensorgen.Normal((10**9, 4096), seed=7))
            >>> table[123_456_789, :3]
            array([-0.7970879 , -0.47432953,  1.986941  ], dtype=float32)
        """
        return LazyTensor(self, recipe, device)

    def generator(
        self, seed: SeedLike | None = None, *, profile: str = "native", gpu: Gpu | str | None = None, like: Any = None
    ) -> Generator:
        """Creates a generator, whose calls continue one random sequence, as a framework's calls do after seeding.

        Args:
            seed: The seed. Default: a random one.
            profile: The name of the `Profile` whose numbers to produce. With `like`, the default is the profile that
                matches that generator.
            gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.
            like: A `torch.Generator`, `np.random.Generator`, `np.random.RandomState` or `random.Random`. The new
                generator starts from a copy of its state.

        Returns:
            A generator that makes its calls through this client.

        Raises:
            InvalidArgument: Both `seed` and `like` are given, or `profile` does not match `like`.
            Unsupported: The profile has no generator, or `like` uses an algorithm that no profile has.

        Example:
            >>> rng = client.generator(42, profile="numpy")
            >>> rng.uniform(2), rng.randperm(4)
            (array([0.77395605, 0.43887844]), array([3, 1, 2, 0]))
            >>> same = np.random.default_rng(42)
            >>> same.uniform(size=2), same.permutation(4)
            (array([0.77395605, 0.43887844]), array([3, 1, 2, 0]))
        """
        return Generator(self._fetch, seed, profile, gpu, like)

    @abc.abstractmethod
    def devices(self) -> list[DeviceInfo]:
        """Lists the devices that can compute tensors, and the backends that failed to load.

        Returns:
            One entry for each device or failed backend.

        Raises:
            Unavailable: No server could be reached.

        Example:
            >>> [device.name for device in client.devices() if device.is_default]
            ['cpu']
        """

    def wait_until_ready(self, timeout: float | None = None) -> None:
        """Waits until a server accepts calls. Use it in a program that may start before its server.

        A `LocalClient` is always ready.

        Args:
            timeout: Seconds to wait. Default: the client's `timeout`, or no limit if it has none.

        Raises:
            Unavailable: No server was ready in time.
            Unauthenticated: The server does not accept the client's token.

        Example:
            >>> client.wait_until_ready(timeout=30)
        """
        as_timeout(timeout)

    @abc.abstractmethod
    def close(self) -> None:
        """Releases the client's connections or devices.

        After a `Client` is closed, its running and later calls raise `TensorgenError`.

        Example:
            >>> other = tensorgen.Client("localhost:50051")
            >>> other.close()
        """

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _fetch(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        """Returns the result and, for a generator's call, the generator's next position."""
        if out is not None and is_distributed(out):
            return out, self._fetch_plain(*local_part(request, out))[1]
        return self._fetch_plain(request, out)

    def _check_limits(self, request: Request) -> None:
        """Raises ResourceExhausted if no server will ever accept this request. Its result must be small."""

    @abc.abstractmethod
    def _fetch_plain(self, request: Request, out: Any) -> tuple[Array, bytes | None]:
        """Does the work of `_fetch` for an `out` that is not a DTensor."""

    @abc.abstractmethod
    def _stream(self, request: Request) -> Stream:
        """Starts the call, and returns its stream."""

    @abc.abstractmethod
    def _batch(self, requests: Sequence[Request], result: BatchResult) -> None:
        """Fills the result's buffer."""
