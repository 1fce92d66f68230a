"""Recipes for distributions that have one shape, which is moved and stretched."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tensorgen.values.arguments import ScalarLike, ShapeLike, StreamLike, as_shape
from tensorgen.values.dtypes import DType
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes.base import RandomRecipe, as_level, as_positive
from tensorgen.values.seeds import Seed, SeedLike


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Exponential(RandomRecipe):
    """Exponential values, all above 0.

    Args:
        scale: The mean, which is 1 / rate.
    """

    operation: ClassVar[str] = "exponential"
    shape: tuple[int, ...]
    scale: float
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        scale: ScalarLike = 1,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), scale=as_positive("scale", scale))
        self._check_float_dtype()


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class LocatedRecipe(RandomRecipe):
    """A recipe for `loc + scale * z`, where z is a standard value."""

    shape: tuple[int, ...]
    loc: float
    scale: float
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        loc: ScalarLike = 0,
        scale: ScalarLike = 1,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), loc=float(as_level("loc", loc)), scale=as_positive("scale", scale))
        self._check_float_dtype()


class Gumbel(LocatedRecipe):
    """Values of the Gumbel distribution of maxima.

    Args:
        loc: The mode.
        scale: The spread. The standard deviation is 1.28 times this.
    """

    operation: ClassVar[str] = "gumbel"


class Laplace(LocatedRecipe):
    """Laplace values.

    Args:
        loc: The mean.
        scale: The mean distance from `loc`.
    """

    operation: ClassVar[str] = "laplace"
