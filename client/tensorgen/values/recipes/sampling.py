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
    """A shuffle of shards laid end to end, which reads only a few of them at a time.

    Args:
        sizes: The number of samples in each shard.
        window: How many shards are read at a time.
        inverse: Whether to give each sample's position in the shuffle.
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
        weights: One for each index. They need not sum to 1.
        replace: Whether to let an index be drawn more than once.
        weights_dtype: In torch-exact: float32 or float64, in which torch sums the weights. Default: their own float
            dtype, or else float32.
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
    """Refuses more draws without replacement than there are positive weights."""
    if draws > weights.positives:
        expected = f"at most {weights.positives:,} without replacement, which is the number of weights above 0"
        raise InvalidArgument.about(name, f"{draws:,} draws", expected)


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, repr=False)
class Mixture(IndexRecipe):
    """A weighted blend of sources, as indices into the sources laid end to end.

    Every prefix keeps to the weights. Each source is read in a shuffle of its own, also across a change of weights, and
    is shuffled again when it is used up. No element depends on `num`.

    Args:
        num: The number of elements.
        sizes: The length of each source.
        weights: One for each source, or a schedule: such lists by the position where they start.
        shuffle: Whether to shuffle each source.
        counts: Whether to give, for each source, how many of the `num` elements come from it.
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
        """Whether the weights have more than one stage."""
        return isinstance(self.weights, Schedule)

    def _check_weighted_sources_have_items(self) -> None:
        starts, rows = stages_of(self.weights)
        is_lacking = (self.sizes.array == 0) & (rows > 0)
        if is_lacking.any():
            stage, source = divmod(int(is_lacking.argmax()), len(self.sizes))
            name = f"weights[{starts[stage]}]" if self.is_scheduled else "weights"
            expected = f"1 or more, since {name}[{source}] is {rows[stage, source]}"
            raise InvalidArgument.about(f"sizes[{source}]", 0, expected)
