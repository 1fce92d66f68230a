"""One typed method for each operation. Clients and generators share those that draw random numbers."""

from __future__ import annotations

import abc
import inspect
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, Generic, TypedDict, TypeVar

from numpy.typing import ArrayLike
from typing_extensions import Unpack

from tensorgen.api.pickling import HasSecrets
from tensorgen.arrays.interop import dtype_for
from tensorgen.arrays.shards import check_seeded
from tensorgen.values.arguments import ScalarLike, ShapeLike, StreamLike
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes import (
    Bernoulli,
    Beta,
    Choice,
    Diagonal,
    Exponential,
    Full,
    Gamma,
    Gumbel,
    Laplace,
    Linspace,
    Mixture,
    Normal,
    Poisson,
    Randperm,
    Recipe,
    ShardShuffle,
    Uniform,
)
from tensorgen.values.recipes.sampling import DEFAULT_WINDOW
from tensorgen.values.requests import Request, as_device
from tensorgen.values.schedules import WeightsLike
from tensorgen.values.seeds import SeedLike

ResultT = TypeVar("ResultT")


class Options(TypedDict, total=False):
    """The keywords of every random operation. A generator takes no `seed`, `stream`, `profile` or `gpu`."""

    seed: SeedLike | None
    stream: StreamLike
    dtype: object
    profile: str
    gpu: Gpu | str | None
    device: str | None
    select: Any
    out: Any


@runs_eagerly()
class RandomOperations(abc.ABC, Generic[ResultT]):
    """Each method makes a recipe and returns its tensor, or in an asynchronous class an awaitable of it."""

    @abc.abstractmethod
    def _call(self, *args: Any, **options: Any) -> ResultT:
        """Takes a function that makes the recipe from the remaining keywords, and the options."""

    def uniform(
        self,
        shape: ShapeLike,
        low: ScalarLike = 0,
        high: ScalarLike = 1,
        *,
        diag: Diagonal | None = None,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns floats, or with an integer dtype integers, in `[low, high)`."""
        return self._call(partial(Uniform, shape, low, high, diag=diag), **options)

    def normal(
        self,
        shape: ShapeLike,
        mean: ScalarLike = 0,
        std: ScalarLike = 1,
        *,
        low: ScalarLike | None = None,
        high: ScalarLike | None = None,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns normal values, truncated to `[low, high]` where those are given."""
        return self._call(partial(Normal, shape, mean, std, low=low, high=high), **options)

    def bernoulli(self, shape: ShapeLike, p: ScalarLike = 0.5, **options: Unpack[Options]) -> ResultT:
        """Returns ones with probability `p`, and else zeros; by default as bool."""
        return self._call(partial(Bernoulli, shape, p), **options)

    def exponential(self, shape: ShapeLike, scale: ScalarLike = 1, **options: Unpack[Options]) -> ResultT:
        """Returns exponential values, all above 0.

        Args:
            shape: The shape of the result.
            scale: The mean, which is 1 / rate.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.exponential((8, 100), 0.5, seed=7)
        """
        return self._call(partial(Exponential, shape, scale), **options)

    def gumbel(
        self, shape: ShapeLike, loc: ScalarLike = 0, scale: ScalarLike = 1, **options: Unpack[Options]
    ) -> ResultT:
        """Returns values of the Gumbel distribution of maxima.

        Args:
            shape: The shape of the result.
            loc: The mode.
            scale: The spread. The standard deviation is 1.28 times this.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.gumbel((8, 50_000), seed=7)
        """
        return self._call(partial(Gumbel, shape, loc, scale), **options)

    def laplace(
        self, shape: ShapeLike, loc: ScalarLike = 0, scale: ScalarLike = 1, **options: Unpack[Options]
    ) -> ResultT:
        """Returns Laplace values.

        Args:
            shape: The shape of the result.
            loc: The mean.
            scale: The mean distance from `loc`.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.laplace(100, scale=2, seed=7)
        """
        return self._call(partial(Laplace, shape, loc, scale), **options)

    def gamma(self, shape: ShapeLike, alpha: ScalarLike, scale: ScalarLike = 1, **options: Unpack[Options]) -> ResultT:
        """Returns gamma values, whose mean is `alpha * scale`.

        Args:
            shape: The shape of the result.
            alpha: The shape parameter, above 0 and at most 1e15.
            scale: The scale, which is 1 / rate.

        Raises:
            InvalidArgument: A parameter is outside its range, or a value could overflow the dtype.

        Example:
            >>> client.gamma(100, 2.5, seed=7)
        """
        return self._call(partial(Gamma, shape, alpha, scale), **options)

    def beta(self, shape: ShapeLike, alpha: ScalarLike, beta: ScalarLike, **options: Unpack[Options]) -> ResultT:
        """Returns beta values from 0 to 1, whose mean is `alpha / (alpha + beta)`.

        Args:
            shape: The shape of the result.
            alpha: The first shape parameter, above 0 and at most 1e15.
            beta: The second, in the same range.

        Raises:
            InvalidArgument: A parameter is outside its range.

        Example:
            >>> client.beta(64, 0.2, 0.2, seed=7)
        """
        return self._call(partial(Beta, shape, alpha, beta), **options)

    def poisson(self, shape: ShapeLike, rate: ScalarLike, **options: Unpack[Options]) -> ResultT:
        """Returns Poisson counts; by default as int64.

        Args:
            shape: The shape of the result.
            rate: The mean, from 0 to 1e15.

        Raises:
            InvalidArgument: The rate is outside its range, or a count could overflow the dtype.

        Example:
            >>> client.poisson(100, 3.5, seed=7)
        """
        return self._call(partial(Poisson, shape, rate), **options)

    def randperm(self, n: ScalarLike, *, inverse: bool = False, **options: Unpack[Options]) -> ResultT:
        """Returns a shuffle of `0..n-1`; or with `inverse`, each item's position in it."""
        return self._call(partial(Randperm, n, inverse=inverse), **options)

    def shard_shuffle(
        self,
        sizes: ArrayLike,
        window: ScalarLike = DEFAULT_WINDOW,
        *,
        inverse: bool = False,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns a shuffle of shards laid end to end, which reads only a few of them at a time.

        Args:
            sizes: The number of samples in each shard, for up to a million shards. A shard may be empty.
            window: How many shards are read at a time.
            inverse: Whether to return each sample's position in the shuffle.

        Raises:
            InvalidArgument: A size is negative, or the window is under 1.

        Example:
            >>> client.shard_shuffle([10_000] * 1500, window=48, seed=7, select=slice(0, 256))
        """
        return self._call(partial(ShardShuffle, sizes, window, inverse=inverse), **options)

    def choice(
        self,
        shape: ShapeLike,
        weights: ArrayLike,
        *,
        replace: bool = True,
        weights_dtype: object = None,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns indices into `weights`, each drawn with a probability in proportion to its weight.

        Args:
            shape: The shape of the result.
            weights: One for each index. They need not sum to 1. In the numpy profiles, it may be just the number of
                indices, for NumPy's `choice` without `p`.
            replace: Whether an index may be drawn again. If not, a shorter native draw is a prefix of a longer one.
            weights_dtype: In torch-exact: float32 or float64, in which torch sums the weights. Default: their own
                float dtype, or else float32.

        Raises:
            InvalidArgument: A weight is negative, or there are more draws without replacement than positive weights.

        Example:
            >>> client.choice(2, [5, 1, 3], replace=False, seed=7)
        """
        return self._call(partial(Choice, shape, weights, replace=replace, weights_dtype=weights_dtype), **options)

    def mixture(
        self,
        num: ScalarLike,
        sizes: ArrayLike,
        weights: WeightsLike,
        *,
        shuffle: bool = True,
        counts: bool = False,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns indices into sources laid end to end, which keep to the weights in every prefix.

        Args:
            num: The number of indices.
            sizes: The length of each source.
            weights: One for each source, or a mapping from up to 1,000 positions to the weights that start there.
            shuffle: Whether to shuffle each source.
            counts: Whether to return, for each source, how many of the `num` indices are in it.

        Raises:
            InvalidArgument: A weight or size is negative, or a schedule does not start at 0.

        Example:
            >>> client.mixture(2000, [900, 50, 70], {0: [7, 2, 1], 1000: [2, 3, 5]}, seed=7)
        """
        return self._call(partial(Mixture, num, sizes, weights, shuffle=shuffle, counts=counts), **options)


@runs_eagerly()
class Operations(HasSecrets, RandomOperations[ResultT]):
    """The methods that every client has."""

    @abc.abstractmethod
    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> ResultT:
        """Returns the tensor, or with `select` what `tensor[select]` would be, as a writable C-contiguous array.

        `device` says where to compute it, and never changes the bytes. `out` is an array or torch tensor of the
        result's shape and dtype, which is filled and returned; after an error its contents are undefined. Of a DTensor
        only the local shard is computed.
        """

    def linspace(
        self,
        start: ScalarLike,
        stop: ScalarLike,
        num: ScalarLike,
        *,
        endpoint: bool = True,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Returns `num` evenly spaced values, each the exact value rounded once."""
        dtype = dtype if out is None else dtype_for(out, dtype)
        recipe = Linspace(start, stop, num, endpoint=endpoint, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)

    def full(
        self,
        shape: ShapeLike,
        value: ScalarLike,
        *,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        """Returns a tensor with one value everywhere; by default as float32.

        Args:
            shape: The shape of the result.
            value: The value. A float dtype rounds it once, and takes infinities and NaN.

        Raises:
            InvalidArgument: The value is outside the dtype's range, or is not whole for an integer dtype.

        Example:
            >>> client.full((4, 64), 1, dtype="bfloat16")
        """
        dtype = dtype if out is None else dtype_for(out, dtype)
        recipe = Full(shape, value, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)

    def _call(
        self,
        make: Callable[..., Recipe],
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
        device: str | None = None,
        select: Any = None,
        out: Any = None,
    ) -> ResultT:
        if out is not None:
            check_seeded(seed, out)
            dtype = dtype_for(out, dtype)
        recipe = make(seed=seed, stream=stream, dtype=dtype, profile=profile, gpu=gpu)
        return self.fetch(recipe, device=device, select=select, out=out)


def _spell_out_options() -> None:
    """Has `help` and `inspect.signature` show each keyword of `Options`, with its default."""
    keywords = [inspect.signature(Operations._call).parameters[name] for name in Options.__annotations__]
    for name, method in vars(RandomOperations).items():
        if not name.startswith("_"):
            function = inspect.unwrap(method)
            signature = inspect.signature(function)
            function.__signature__ = signature.replace(
                parameters=[*list(signature.parameters.values())[:-1], *keywords]
            )


_spell_out_options()


def request_of(recipe: object, device: object = None, select: object = None) -> Request:
    """Checks the arguments of a call."""
    if type(recipe) is Normal and recipe.profile is Profile.TORCH:
        _warn_that_normal_is_only_close()
    return Request.of(recipe, device, select)


@cache
def _warn_that_normal_is_only_close() -> None:
    message = "normal in profile 'torch' is only close to torch.randn; profile 'torch-exact' gives its bytes"
    warnings.warn(message, stacklevel=1)


def batch_of(recipes: Iterable[Recipe], device: object) -> list[Request]:
    """Checks the arguments of `batch`."""
    if not isinstance(recipes, Iterable):
        raise InvalidArgument.about("recipes", recipes, "a list of recipes")
    name = as_device(device) or None
    requests: list[Request] = []
    for recipe in recipes:
        try:
            requests.append(request_of(recipe, name))
        except TensorgenError as error:
            raise error.in_batch(len(requests)) from None
    return requests
