"""The typed method of each operation. Clients have all of them, and generators have the random ones."""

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
"""What a method returns: a NumPy array, or in an asyncio class an awaitable of one. With `out`, it is `out`."""


class Options(TypedDict, total=False):
    """Lists the keyword arguments that every random method takes.

    A generator's methods take only `dtype`, `device`, `select` and `out`.

    Attributes:
        seed: A 64-bit integer. A negative one means its two's complement. The numpy profiles also take a list of
            integers, and the jax profiles take a key. Default: a random seed.
        stream: A number or a name that selects one of the seed's independent streams. Only the native profile has
            streams. Default: 0.
        dtype: The element type, as a name, a `DType`, or a NumPy, JAX or torch dtype. Default: the dtype of `out` if
            that is a torch tensor, and otherwise the method's own default.
        profile: The name of the `Profile` whose numbers to produce. Default: `"native"`.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.
        device: The device that computes the tensor, such as `"cpu"`, `"cuda:0"` or `"auto"`. It never changes the
            values. Default: the server's default.
        select: A NumPy basic index, or a 1-D array, list or range of integers for the first axis. The result is
            `tensor[select]`, and only that part is computed.
        out: A NumPy array or torch tensor to fill and return. It must have the result's shape and dtype. After an
            error its contents are undefined. For a DTensor, only the local shard is computed.

    Example:
        >>> client.uniform(4, seed=7, stream="noise", dtype="float64")
        array([0.48069387, 0.87075782, 0.54380497, 0.78227744])
        >>> out = np.empty(2)
        >>> client.uniform(4, seed=7, stream="noise", dtype="float64", select=np.s_[2:], out=out)
        array([0.54380497, 0.78227744])
    """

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
    """Provides the random methods. Each builds a recipe and passes it to `_call`."""

    @abc.abstractmethod
    def _call(self, *args: Any, **options: Any) -> ResultT:
        """Builds a recipe by passing some of the options to the first argument, and fetches its tensor."""

    def uniform(
        self,
        shape: ShapeLike,
        low: ScalarLike = 0,
        high: ScalarLike = 1,
        *,
        diag: Diagonal | None = None,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns uniformly distributed values in `[low, high)`.

        Args:
            shape: The shape of the result.
            low: The lower bound, inclusive.
            high: The upper bound, exclusive. For an integer dtype it may be the dtype's maximum plus one.
            diag: Overwrites evenly spaced elements, such as the diagonal of a matrix, with one value.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats, or of integers if `dtype` is an integer type. The default dtype is float32, or float64
            in the numpy and python profiles.

        Raises:
            InvalidArgument: A bound is outside the dtype's range, or `diag` reaches past the end of the tensor. The
                native profile also refuses `high < low`.

        Example:
            >>> client.uniform((2, 3), -1, 1, seed=7)
            array([[ 0.3565202 ,  0.77653414,  0.8516751 ],
                   [ 0.5005728 , -0.9269078 ,  0.41055188]], dtype=float32)
            >>> client.uniform(5, 0, 100, seed=7, dtype="int64")
            array([88, 75, 70, 60, 84])
        """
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
        """Returns normally distributed values, truncated to `[low, high]` if bounds are given.

        Args:
            shape: The shape of the result.
            mean: The mean, before truncation.
            std: The standard deviation, before truncation.
            low: The lower bound. It is an absolute value, not a multiple of `std`.
            high: The upper bound, also absolute.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats. The default dtype is float32, or float64 in the numpy and python profiles.

        Raises:
            InvalidArgument: `std` is negative, `high < low`, the interval is more than 250 `std` from the mean, or a
                value could overflow the dtype.

        Example:
            >>> client.normal(4, seed=7)
            array([-0.18025805, -0.18369043,  0.3323079 ,  1.3925769 ], dtype=float32)
            >>> client.normal(4, std=0.02, low=-0.04, high=0.04, seed=7)
            array([ 0.02653372, -0.00394319, -0.011518  , -0.00970651], dtype=float32)
        """
        return self._call(partial(Normal, shape, mean, std, low=low, high=high), **options)

    def bernoulli(self, shape: ShapeLike, p: ScalarLike = 0.5, **options: Unpack[Options]) -> ResultT:
        """Returns a mask whose elements are 1 with probability `p`, and 0 otherwise.

        Args:
            shape: The shape of the result.
            p: The probability of a 1.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of zeros and ones. The default dtype is bool.

        Raises:
            InvalidArgument: `p` is not between 0 and 1.

        Example:
            >>> client.bernoulli(6, 0.5, seed=7)
            array([False,  True,  True,  True, False, False])
        """
        return self._call(partial(Bernoulli, shape, p), **options)

    def exponential(self, shape: ShapeLike, scale: ScalarLike = 1, **options: Unpack[Options]) -> ResultT:
        """Returns exponentially distributed values.

        Args:
            shape: The shape of the result.
            scale: The mean, which is 1 / rate.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats. In the native profile, all are above 0.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.exponential(4, 0.5, seed=7)
            array([0.255815  , 0.8748716 , 0.01579963, 0.14231053], dtype=float32)
        """
        return self._call(partial(Exponential, shape, scale), **options)

    def gumbel(
        self, shape: ShapeLike, loc: ScalarLike = 0, scale: ScalarLike = 1, **options: Unpack[Options]
    ) -> ResultT:
        """Returns values from the Gumbel distribution of maxima.

        Args:
            shape: The shape of the result.
            loc: The mode.
            scale: The spread. The standard deviation is 1.28 times this.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.gumbel(4, seed=7)
            array([-0.204998  ,  0.2981251 ,  0.13936435, -1.4461709 ], dtype=float32)
        """
        return self._call(partial(Gumbel, shape, loc, scale), **options)

    def laplace(
        self, shape: ShapeLike, loc: ScalarLike = 0, scale: ScalarLike = 1, **options: Unpack[Options]
    ) -> ResultT:
        """Returns values from the Laplace distribution.

        Args:
            shape: The shape of the result.
            loc: The mean.
            scale: The mean distance from `loc`.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats.

        Raises:
            InvalidArgument: `scale` is not above 0, or a value could overflow the dtype.

        Example:
            >>> client.laplace(4, scale=2, seed=7)
            array([ 7.455048  ,  1.0965499 , -2.6199903 ,  0.48330945], dtype=float32)
        """
        return self._call(partial(Laplace, shape, loc, scale), **options)

    def gamma(self, shape: ShapeLike, alpha: ScalarLike, scale: ScalarLike = 1, **options: Unpack[Options]) -> ResultT:
        """Returns values from the gamma distribution, whose mean is `alpha * scale`.

        Args:
            shape: The shape of the result.
            alpha: The shape parameter, above 0 and at most 1e15.
            scale: The scale, which is 1 / rate.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats. If `alpha` is small, many of them round to 0.

        Raises:
            InvalidArgument: A parameter is outside its range, or a value could overflow the dtype.

        Example:
            >>> client.gamma(4, 2.5, seed=7)
            array([0.99538636, 1.0125237 , 0.74070984, 1.8061535 ], dtype=float32)
        """
        return self._call(partial(Gamma, shape, alpha, scale), **options)

    def beta(self, shape: ShapeLike, alpha: ScalarLike, beta: ScalarLike, **options: Unpack[Options]) -> ResultT:
        """Returns values from the beta distribution, whose mean is `alpha / (alpha + beta)`.

        Args:
            shape: The shape of the result.
            alpha: The first shape parameter, above 0 and at most 1e15.
            beta: The second shape parameter, in the same range.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of floats in `[0, 1]`.

        Raises:
            InvalidArgument: A parameter is outside its range.

        Example:
            >>> client.beta(4, 2, 5, seed=7)
            array([0.5125929 , 0.3077341 , 0.14328258, 0.14815858], dtype=float32)
        """
        return self._call(partial(Beta, shape, alpha, beta), **options)

    def poisson(self, shape: ShapeLike, rate: ScalarLike, **options: Unpack[Options]) -> ResultT:
        """Returns counts from the Poisson distribution.

        Args:
            shape: The shape of the result.
            rate: The mean, from 0 to 1e15.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of counts. The default dtype is int64.

        Raises:
            InvalidArgument: `rate` is outside its range, or a count could overflow the dtype.

        Example:
            >>> client.poisson(6, 3.5, seed=7)
            array([0, 8, 7, 3, 5, 5])
        """
        return self._call(partial(Poisson, shape, rate), **options)

    def randperm(self, n: ScalarLike, *, inverse: bool = False, **options: Unpack[Options]) -> ResultT:
        """Returns a random permutation of the integers from 0 to `n - 1`.

        In the native profile, any part of a permutation is computed without the rest. A framework's profile computes
        the complete permutation first.

        Args:
            n: The number of items.
            inverse: Whether to return the inverse permutation, which is the position of each item in the shuffle.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of length `n`. The default dtype is int64, or int32 in the jax profiles.

        Raises:
            InvalidArgument: `n` is negative, or the dtype cannot hold every item exactly.
            ResourceExhausted: A framework's permutation does not fit in the server's memory limit.

        Example:
            >>> client.randperm(8, seed=7)
            array([5, 2, 6, 3, 1, 0, 7, 4])
            >>> client.randperm(10**12, seed=7, select=np.s_[:3])
            array([919789889912, 913810192218, 470304995621])
        """
        return self._call(partial(Randperm, n, inverse=inverse), **options)

    def shard_shuffle(
        self,
        sizes: ArrayLike,
        window: ScalarLike = DEFAULT_WINDOW,
        *,
        inverse: bool = False,
        **options: Unpack[Options],
    ) -> ResultT:
        """Returns a shuffle of a sharded dataset that reads only a few shards at a time.

        Args:
            sizes: The number of samples in each shard, for up to a million shards. A shard may be empty.
            window: How many shards are read at a time.
            inverse: Whether to return the position of each sample in the shuffle.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            A permutation of `sum(sizes)` indices into the concatenated shards. The default dtype is int64.

        Raises:
            InvalidArgument: A size is negative, `window` is under 1, or the dtype cannot hold every index.

        Example:
            >>> client.shard_shuffle([3, 3, 3, 3], window=2, seed=7)
            array([ 1,  7,  4,  6,  3, 11,  5, 10,  0,  9,  2,  8])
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
        """Returns indices into `weights`, each drawn with a probability proportional to its weight.

        Args:
            shape: The shape of the result.
            weights: One weight for each index. They need not sum to 1. The numpy profiles also take the number of
                indices, for NumPy's `choice` without `p`.
            replace: Whether an index may be drawn more than once. Without replacement, a shorter native draw is a
                prefix of a longer one.
            weights_dtype: For the torch-exact profile only: float32 or float64, the dtype in which torch sums the
                weights. Default: the weights' own float dtype, or float32 if they have none.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            An array of indices. The default dtype is int64.

        Raises:
            InvalidArgument: A weight is negative or not finite, or all are 0. Without replacement, also if there are
                more draws than positive weights.

        Example:
            >>> client.choice(8, [5, 0, 3], seed=7)
            array([2, 0, 0, 2, 2, 0, 0, 2])
            >>> client.choice(2, [5, 1, 3], replace=False, seed=7)
            array([0, 2])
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
        """Returns the order in which to read a weighted blend of sources.

        Every prefix of the result follows the weights. Each source is read in its own shuffled order, and is
        reshuffled when it is used up. No element depends on `num`, so a longer mixture extends a shorter one.

        Args:
            num: The number of indices.
            sizes: The length of each source, for up to 100,000 sources.
            weights: One weight for each source. For a schedule, pass a mapping from up to 1,000 positions to the
                weights that start there.
            shuffle: Whether to shuffle each source.
            counts: Whether to return how many of the `num` indices come from each source, instead of the indices.
            **options: The keywords of `Options`: `seed`, `stream`, `dtype`, `profile`, `gpu`, `device`, `select` and
                `out`.

        Returns:
            `num` indices into the concatenated sources, or with `counts` one count for each source. The default dtype
            is int64.

        Raises:
            InvalidArgument: A weight or size is negative, an empty source has a positive weight, or a schedule does
                not start at 0.

        Example:
            >>> client.mixture(8, sizes=[100, 10], weights=[3, 1], seed=7)
            array([ 19,  50, 109,  77, 103,  10,  97,  48])
            >>> client.mixture(2000, [900, 50], {0: [9, 1], 1000: [1, 1]}, counts=True, seed=7)
            array([1400,  600])
        """
        return self._call(partial(Mixture, num, sizes, weights, shuffle=shuffle, counts=counts), **options)


@runs_eagerly()
class Operations(HasSecrets, RandomOperations[ResultT]):
    """Provides the methods that every client has."""

    @abc.abstractmethod
    def fetch(self, recipe: Recipe, *, device: str | None = None, select: Any = None, out: Any = None) -> ResultT:
        """Returns the tensor that a recipe describes, or a part of it.

        The methods that are named after an operation, such as `uniform`, call this one and can raise the same errors.

        Args:
            recipe: The recipe of the tensor.
            device: The device that computes the tensor. It never changes the values. Default: the server's default.
            select: A NumPy index. The result is `tensor[select]`, and only that part is computed.
            out: A NumPy array or torch tensor to fill and return. It must have the result's shape and dtype.
                After an error its contents are undefined. For a DTensor, only the local shard is computed.

        Returns:
            A writable, C-contiguous NumPy array, or `out` if it was given.

        Raises:
            InvalidArgument: An argument is invalid, or the recipe's values do not fit its dtype.
            Unsupported: The profile lacks the operation, the dtype or an option.
            ResourceExhausted: The result does not fit in this process's memory, or exceeds a limit of the server.
            Unavailable: No server could be reached, or the device failed.
            DeadlineExceeded: The call took longer than the client's `timeout`.
            Unauthenticated: The server does not accept the client's token.

        Example:
            >>> recipe = tensorgen.Uniform((10**6, 10**6), seed=7)
            >>> client.fetch(recipe, select=np.s_[5, :3])
            array([0.8332951 , 0.47666728, 0.6071822 ], dtype=float32)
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
        """Returns `num` evenly spaced values from `start` to `stop`.

        The native profile rounds each exact value once: to nearest for floats, and down for integers.

        Args:
            start: The first value.
            stop: The last value.
            num: The number of values.
            endpoint: Whether to include `stop`.
            dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
            profile: The name of the `Profile` whose numbers to produce.
            gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.
            device: The device that computes the tensor. It never changes the values. Default: the server's default.
            select: A NumPy index. The result is `tensor[select]`, and only that part is computed.
            out: A NumPy array or torch tensor to fill and return. It must have the result's shape and dtype.

        Returns:
            An array of length `num`.

        Raises:
            InvalidArgument: `num` is negative, or a value is outside the dtype's range.

        Example:
            >>> client.linspace(0, 1, 5)
            array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
            >>> client.linspace(0, 10, 4, endpoint=False, dtype="int32")
            array([0, 2, 5, 7], dtype=int32)
        """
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
        """Returns a tensor whose elements all have one value.

        Args:
            shape: The shape of the result.
            value: The value. A float dtype rounds it once, and accepts infinities and NaN.
            dtype: The element type. Default: float32.
            profile: The name of a `Profile`. Only the native profile has this operation.
            gpu: Must be None in the native profile.
            device: The device that computes the tensor. It never changes the values. Default: the server's default.
            select: A NumPy index. The result is `tensor[select]`, and only that part is computed.
            out: A NumPy array or torch tensor to fill and return. It must have the result's shape and dtype.

        Returns:
            An array of the given shape.

        Raises:
            InvalidArgument: `value` is outside the dtype's range, or is a fraction and the dtype is an integer type.

        Example:
            >>> client.full((2, 3), 1.5)
            array([[1.5, 1.5, 1.5],
                   [1.5, 1.5, 1.5]], dtype=float32)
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
    """Makes `help` and `inspect.signature` show each keyword of `Options`, with its default."""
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
    """Checks the arguments of a call, and returns its request."""
    if type(recipe) is Normal and recipe.profile is Profile.TORCH:
        _warn_that_normal_is_only_close()
    return Request.of(recipe, device, select)


@cache
def _warn_that_normal_is_only_close() -> None:
    message = "normal in profile 'torch' is only close to torch.randn; profile 'torch-exact' gives its bytes"
    warnings.warn(message, stacklevel=1)


def batch_of(recipes: Iterable[Recipe], device: object) -> list[Request]:
    """Checks the arguments of `batch`, and returns a request for each recipe."""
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
