"""Recipes for gamma values, and for beta values, which are computed from two gamma values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tensorgen.values.arguments import ScalarLike, ShapeLike, StreamLike, as_shape
from tensorgen.values.dtypes import DType
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes.base import RandomRecipe, as_positive
from tensorgen.values.seeds import Seed, SeedLike

MAX_SHAPE = 1e15


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Gamma(RandomRecipe):
    """Gamma values, whose mean is `alpha * scale`.

    Args:
        shape: The shape of the tensor.
        alpha: The shape parameter, above 0 and at most 1e15.
        scale: The scale, which is 1 / rate.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `alpha` is outside its range, `scale` is not above 0, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Gamma(4, 2.5, seed=7))
        array([0.99538636, 1.0125237 , 0.74070984, 1.8061535 ], dtype=float32)
    """

    operation: ClassVar[str] = "gamma"
    shape: tuple[int, ...]
    alpha: float
    scale: float
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        alpha: ScalarLike,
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
        self.__dict__.update(
            shape=as_shape(shape), alpha=as_positive("alpha", alpha, MAX_SHAPE), scale=as_positive("scale", scale)
        )
        self._check_float_dtype()


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Beta(RandomRecipe):
    """Beta values from 0 to 1, whose mean is `alpha / (alpha + beta)`.

    Args:
        shape: The shape of the tensor.
        alpha: The first shape parameter, above 0 and at most 1e15.
        beta: The second shape parameter, in the same range.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: A parameter is outside its range, or the dtype is not a float.

    Example:
        >>> client.fetch(tensorgen.Beta(4, 2, 5, seed=7))
        array([0.5125929 , 0.3077341 , 0.14328258, 0.14815858], dtype=float32)
    """

    operation: ClassVar[str] = "beta"
    shape: tuple[int, ...]
    alpha: float
    beta: float
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        alpha: ScalarLike,
        beta: ScalarLike,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(
            shape=as_shape(shape),
            alpha=as_positive("alpha", alpha, MAX_SHAPE),
            beta=as_positive("beta", beta, MAX_SHAPE),
        )
        self._check_float_dtype()
