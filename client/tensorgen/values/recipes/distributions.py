"""Recipes for uniform, normal and Bernoulli values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tensorgen.values.arguments import (
    Number,
    ScalarLike,
    ShapeLike,
    StreamLike,
    as_shape,
    as_whole,
    is_infinity,
)
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import DType
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import Conventions, Gpu, Profile
from tensorgen.values.recipes.base import RandomRecipe, as_level
from tensorgen.values.seeds import Seed, SeedLike


@dataclass(frozen=True, init=False)
class Diagonal:
    """Describes evenly spaced elements that `uniform` overwrites with one value.

    The elements are those at the flat positions `k * (step + 1)`, for `k` from 0 to `num - 1`.

    Args:
        num: The number of elements to set.
        step: The number of elements between two of them. For the diagonal of a matrix, it is the length of a row.
        value: The value to set them to.

    Raises:
        InvalidArgument: `num` or `step` is not a non-negative integer, or `value` is not finite.

    Example:
        >>> client.uniform((3, 3), 0, 9, diag=tensorgen.Diagonal(3, 3, -1), seed=7, dtype="int64")
        array([[-1,  6,  6],
               [ 5, -1,  2],
               [ 3,  5, -1]])
    """

    num: int
    step: int
    value: Number

    def __init__(self, num: ScalarLike, step: ScalarLike, value: ScalarLike = 1.0) -> None:
        self.__dict__.update(
            num=as_whole("diag.num", num), step=as_whole("diag.step", step), value=as_level("diag.value", value)
        )


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Uniform(RandomRecipe):
    """Uniform floats or integers in `[low, high)`.

    Args:
        shape: The shape of the tensor.
        low: The lower bound, inclusive.
        high: The upper bound, exclusive.
        diag: Sets every (step + 1)th element to one value.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: A bound is not finite, or `diag` reaches past the end of the tensor.

    Example:
        >>> client.fetch(tensorgen.Uniform(4, -1, 1, seed=7))
        array([0.3565202 , 0.77653414, 0.8516751 , 0.5005728 ], dtype=float32)
    """

    operation: ClassVar[str] = "uniform"
    rpc: ClassVar[str] = "Uniform"
    shape: tuple[int, ...]
    low: Number
    high: Number
    diag: Diagonal | None
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        low: ScalarLike = 0,
        high: ScalarLike = 1,
        *,
        diag: Diagonal | None = None,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), low=as_level("low", low), high=as_level("high", high), diag=diag)
        if diag is None:
            return
        if not isinstance(diag, Diagonal):
            raise InvalidArgument.about("diag", diag, "Diagonal(num, step, value) or None")
        if (diag.num - 1) * (diag.step + 1) >= self.size:
            most = ceil_div(self.size, diag.step + 1)
            raise InvalidArgument.about("diag.num", diag.num, f"at most {most} at step {diag.step} in {self.shape}")

    def extremes(self) -> tuple[Number, ...]:
        if self.low >= self.high:
            return ()
        return self.low, self.high - 1, *([] if self.diag is None else [self.diag.value])


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Normal(RandomRecipe):
    """Normal values, optionally truncated.

    Args:
        shape: The shape of the tensor.
        mean: The mean, before truncation.
        std: The standard deviation, before truncation.
        low: Truncates below this value. It is absolute, not a multiple of `std`.
        high: Truncates above this value.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `std` is negative, `high < low`, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Normal(4, mean=10, std=2, seed=7))
        array([ 9.639483,  9.632619, 10.664616, 12.785154], dtype=float32)
    """

    operation: ClassVar[str] = "normal"
    rpc: ClassVar[str] = "Normal"
    shape: tuple[int, ...]
    mean: float
    std: float
    low: float | None
    high: float | None
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        mean: ScalarLike = 0,
        std: ScalarLike = 1,
        *,
        low: ScalarLike | None = None,
        high: ScalarLike | None = None,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self.__dict__.update(
            shape=as_shape(shape),
            mean=float(as_level("mean", mean)),
            std=float(as_level("std", std)),
            low=None if low is None or is_infinity(low, -1) else float(as_level("low", low)),
            high=None if high is None or is_infinity(high, 1) else float(as_level("high", high)),
        )
        self._set_seed(seed, stream)
        self._check_float_dtype()
        if self.std < 0:
            raise InvalidArgument.about("std", std, "0 or more")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise InvalidArgument.about("high", high, f"at least low={self.low}")


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Bernoulli(RandomRecipe):
    """A mask whose elements are 1 with probability `p`, and 0 otherwise.

    Args:
        shape: The shape of the tensor.
        p: The probability of a 1, from 0 to 1.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: bool.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `p` is not between 0 and 1.

    Example:
        >>> client.fetch(tensorgen.Bernoulli(8, 0.5, seed=7, dtype="uint8"))
        array([0, 1, 1, 1, 0, 0, 0, 1], dtype=uint8)
    """

    operation: ClassVar[str] = "bernoulli"
    rpc: ClassVar[str] = "Bernoulli"
    shape: tuple[int, ...]
    p: float
    seed: int
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        p: ScalarLike = 0.5,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), p=float(as_level("p", p)))
        if not 0 <= self.p <= 1:
            raise InvalidArgument.about("p", p, "a probability from 0 to 1")

    def extremes(self) -> tuple[Number, ...]:
        return 0, 1

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return DType.BOOL
