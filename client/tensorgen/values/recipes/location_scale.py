"""Recipes for distributions whose only parameters are a location and a scale."""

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
        shape: The shape of the tensor.
        scale: The mean, which is 1 / rate.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `scale` is not above 0, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Exponential(4, 0.5, seed=7))
        array([0.255815  , 0.8748716 , 0.01579963, 0.14231053], dtype=float32)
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
    """The base of recipes for `loc + scale * z`, where z has the standard form of a distribution."""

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
        shape: The shape of the tensor.
        loc: The mode.
        scale: The spread. The standard deviation is 1.28 times this.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `scale` is not above 0, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Gumbel(4, seed=7))
        array([-0.204998  ,  0.2981251 ,  0.13936435, -1.4461709 ], dtype=float32)
    """

    operation: ClassVar[str] = "gumbel"


class Laplace(LocatedRecipe):
    """Laplace values.

    Args:
        shape: The shape of the tensor.
        loc: The mean.
        scale: The mean distance from `loc`.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `scale` is not above 0, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Laplace(4, scale=2, seed=7))
        array([ 7.455048  ,  1.0965499 , -2.6199903 ,  0.48330945], dtype=float32)
    """

    operation: ClassVar[str] = "laplace"
