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
    """Sets the flat positions `k*(step+1)`, for `k < num`, to `value`. For a matrix, `step` is the row length."""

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
        low: The inclusive bound.
        high: The exclusive bound.
        diag: Sets every (step + 1)th element to one value.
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
        mean: The mean, before truncation.
        std: The standard deviation, before truncation.
        low: Truncates below this value. It is absolute, not a multiple of `std`.
        high: Truncates above this value.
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
    """Ones with probability `p`, and else zeros.

    Args:
        p: A probability from 0 to 1.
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
