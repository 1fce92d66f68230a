"""Recipes for the order in which a dataset is read."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from tensorgen.values import documents
from tensorgen.values.arguments import (
    Number,
    ScalarLike,
    ShapeLike,
    StreamLike,
    as_flag,
    as_shape,
    as_whole,
)
from tensorgen.values.dtypes import DType, as_dtype
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.numbers import Numbers, as_sizes, as_weights
from tensorgen.values.profiles import Conventions, Gpu, Profile
from tensorgen.values.recipes.base import IndexRecipe, RandomRecipe
from tensorgen.values.schedules import Schedule, WeightsLike, as_schedule, stages_of
from tensorgen.values.seeds import Seed, SeedLike

DEFAULT_WINDOW = 64
MAX_SOURCES = 100_000


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class Randperm(RandomRecipe):
    """A shuffle of `0..n-1`.

    Args:
        n: The number of items.
        inverse: Whether to give each item's position in the shuffle.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: int64, or int32 in the jax profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `n` is negative, or the dtype cannot hold every item exactly.

    Example:
        >>> client.fetch(tensorgen.Randperm(8, seed=7))
        array([5, 2, 6, 3, 1, 0, 7, 4])
        >>> client.fetch(tensorgen.Randperm(8, inverse=True, seed=7))
        array([5, 4, 1, 3, 7, 0, 2, 6])
    """

    operation: ClassVar[str] = "randperm"
    rpc: ClassVar[str] = "Randperm"
    n: int
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None
    inverse: bool = False

    def __init__(
        self,
        n: ScalarLike,
        *,
        inverse: bool = False,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        count = as_whole("n", n)
        self.__dict__.update(n=count, shape=(count,), inverse=as_flag("inverse", inverse))
        if count > self.dtype.largest_shuffle:
            expected = f"at most {self.dtype.largest_shuffle} in {self.dtype}, which would repeat values beyond that"
            raise InvalidArgument.about("n", n, expected)

    def extremes(self) -> tuple[Number, ...]:
        return 0, self.n - 1

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return conventions.shuffle_dtype


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class ShardShuffle(IndexRecipe):
    """A shuffle of a sharded dataset that reads only a few shards at a time.

    The elements are indices into the concatenated shards.

    Args:
        sizes: The number of samples in each shard.
        window: How many shards are read at a time.
        inverse: Whether to give each sample's position in the shuffle.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type, which must hold every index exactly. Default: int64.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: A size is negative, there are over a million shards, `window` is under 1, or the dtype cannot
            hold every index.

    Example:
        >>> client.fetch(tensorgen.ShardShuffle([3, 3, 3, 3], window=2, seed=7))
        array([ 1,  7,  4,  6,  3, 11,  5, 10,  0,  9,  2,  8])
    """

    operation: ClassVar[str] = "shard_shuffle"
    sizes: Numbers
    window: int
    inverse: bool
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        sizes: ArrayLike,
        window: ScalarLike = DEFAULT_WINDOW,
        *,
        inverse: bool = False,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(sizes=as_sizes(sizes), window=as_whole("window", window, 1))
        self.__dict__.update(shape=(self.sizes.total,), inverse=as_flag("inverse", inverse))
        self._set_items(self.sizes.total)


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class Choice(IndexRecipe):
    """Weighted indices, with or without replacement.

    In the numpy profiles, `weights` may be just the number of indices, for NumPy's `choice` without `p`.

    Args:
        shape: The shape of the tensor.
        weights: One weight for each index. They need not sum to 1.
        replace: Whether to let an index be drawn more than once.
        weights_dtype: In torch-exact: float32 or float64, the dtype in which torch sums the weights. Default: the
            weights' own float dtype, or float32 if they have none.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type, which must hold every index exactly. Default: int64.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: A weight is negative or not finite, or all are 0. Without replacement, also if there are more
            draws than positive weights.
        Unsupported: In torch-exact, the weights' dtype is neither float32 nor float64.

    Example:
        >>> client.fetch(tensorgen.Choice(8, [5, 0, 3], seed=7))
        array([2, 0, 0, 2, 2, 0, 0, 2])
    """

    operation: ClassVar[str] = "choice"
    rpc: ClassVar[str] = "Choice"
    shape: tuple[int, ...]
    weights: Numbers | int
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None
    replace: bool = field(default=True, metadata=documents.OMIT_DEFAULT)
    weights_dtype: DType | None = None

    def __init__(
        self,
        shape: ShapeLike,
        weights: ArrayLike,
        *,
        replace: bool = True,
        weights_dtype: object = None,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), replace=as_flag("replace", replace))
        if isinstance(weights, numbers.Integral) and self.profile in (Profile.NUMPY, Profile.NUMPY_LEGACY):
            self._set_count(weights)
        else:
            self._set_weights(weights)
        if self.profile is Profile.TORCH_EXACT:
            self.__dict__.update(weights_dtype=_torch_dtype(weights, weights_dtype))
        elif weights_dtype is not None:
            raise InvalidArgument.about("weights_dtype", weights_dtype, "None outside profile torch-exact")

    def _set_weights(self, given: object) -> None:
        weights = as_weights(given)
        self.__dict__.update(weights=weights)
        self._set_items(len(weights))
        if not self.replace:
            check_enough_weights("shape", self.size, weights)

    def _set_count(self, given: object) -> None:
        count = as_whole("weights", given, 1)
        self.__dict__.update(weights=count)
        self._set_items(count)
        if not self.replace and self.size > count:
            raise InvalidArgument.about("shape", f"{self.size:,} draws", f"at most {count:,} without replacement")


def _torch_dtype(weights: object, given: object) -> DType:
    """Returns the dtype that was given, or else that of `torch.as_tensor(weights)` if it is a float."""
    if given is None:
        own = getattr(weights, "dtype", None)
        given = own if "float" in str(own) else DType.FLOAT32
    dtype = as_dtype(given, "weights_dtype")
    if dtype not in (DType.FLOAT32, DType.FLOAT64):
        raise Unsupported.about("weights_dtype", str(dtype), "float32 or float64")
    return dtype


def check_enough_weights(name: str, draws: int, weights: Numbers) -> None:
    """Raises if there are more draws without replacement than positive weights."""
    if draws > weights.positives:
        expected = f"at most {weights.positives:,} without replacement, which is the number of weights above 0"
        raise InvalidArgument.about(name, f"{draws:,} draws", expected)


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class Mixture(IndexRecipe):
    """A weighted blend of sources, as indices into the concatenated sources.

    Every prefix follows the weights. Each source is read in its own shuffled order, which continues across a change of
    weights, and is reshuffled when it is used up. No element depends on `num`.

    Args:
        num: The number of elements.
        sizes: The length of each source.
        weights: One weight for each source, or a schedule that maps positions to the weights that start there.
        shuffle: Whether to shuffle each source.
        counts: Whether to give, for each source, how many of the `num` elements come from it.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type, which must hold every index exactly. Default: int64.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: A weight or size is negative, an empty source has a positive weight, or a schedule does not
            start at 0.

    Example:
        >>> client.fetch(tensorgen.Mixture(8, sizes=[100, 10], weights=[3, 1], seed=7))
        array([ 19,  50, 109,  77, 103,  10,  97,  48])
    """

    operation: ClassVar[str] = "mixture"
    rpc: ClassVar[str] = "Mixture"
    num: int
    sizes: Numbers
    weights: Numbers | Schedule
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None
    shuffle: bool = field(default=True, metadata=documents.OMIT_DEFAULT)
    counts: bool = field(default=False, metadata=documents.OMIT_DEFAULT)

    def __init__(
        self,
        num: ScalarLike,
        sizes: ArrayLike,
        weights: WeightsLike,
        *,
        shuffle: bool = True,
        counts: bool = False,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(num=as_whole("num", num), sizes=as_sizes(sizes, MAX_SOURCES))
        self.__dict__.update(shuffle=as_flag("shuffle", shuffle), counts=as_flag("counts", counts))
        self.__dict__.update(weights=as_schedule(weights, len(self.sizes)))
        self.__dict__.update(shape=(len(self.sizes) if self.counts else self.num,))
        self._check_weighted_sources_have_items()
        self._set_items(self.num + 1 if self.counts else self.sizes.total)

    @property
    def is_scheduled(self) -> bool:
        """Whether the weights are a schedule with more than one stage."""
        return isinstance(self.weights, Schedule)

    def _check_weighted_sources_have_items(self) -> None:
        starts, rows = stages_of(self.weights)
        is_lacking = (self.sizes.array == 0) & (rows > 0)
        if is_lacking.any():
            stage, source = divmod(int(is_lacking.argmax()), len(self.sizes))
            name = f"weights[{starts[stage]}]" if self.is_scheduled else "weights"
            expected = f"1 or more, since {name}[{source}] is {rows[stage, source]}"
            raise InvalidArgument.about(f"sizes[{source}]", 0, expected)
