"""The recipe for Poisson counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from tensorgen.values.arguments import Number, ScalarLike, ShapeLike, StreamLike, as_shape
from tensorgen.values.dtypes import DType
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import Conventions, Gpu, Profile
from tensorgen.values.recipes.base import RandomRecipe, as_level
from tensorgen.values.seeds import Seed, SeedLike

MAX_RATE = 1e15


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False)
class Poisson(RandomRecipe):
    """Poisson counts.

    Args:
        shape: The shape of the tensor.
        rate: The mean, from 0 to 1e15.
        seed: The seed. By default the recipe draws a random one, which its `seed` attribute shows.
        stream: A number or a name that selects one of the seed's independent streams.
        dtype: The element type. Default: int64.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `rate` is outside its range, or a count could overflow the dtype.

    Example:
        >>> client.fetch(tensorgen.Poisson(6, 3.5, seed=7))
        array([0, 8, 7, 3, 5, 5])
    """

    operation: ClassVar[str] = "poisson"
    shape: tuple[int, ...]
    rate: float
    seed: Seed
    stream: int
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        rate: ScalarLike,
        *,
        seed: SeedLike | None = None,
        stream: StreamLike = 0,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self._set_seed(seed, stream)
        self.__dict__.update(shape=as_shape(shape), rate=float(as_level("rate", rate)))
        if not 0 <= self.rate <= MAX_RATE:
            raise InvalidArgument.about("rate", rate, f"0 to {MAX_RATE:g}")
        if (greatest := greatest_count(self.rate)) > self.dtype.max:
            raise InvalidArgument.about("dtype", str(self.dtype), f"one that holds counts up to {greatest:,}")

    def extremes(self) -> tuple[Number, ...]:
        return 0, greatest_count(self.rate)

    @staticmethod
    def _default_dtype(conventions: Conventions) -> DType:
        return DType.INT64


def greatest_count(rate: float) -> int:
    """Returns the largest count that the native profile gives. Less than 1e-29 of the distribution lies beyond it."""
    return int(rate + 12 * math.sqrt(rate)) + 20
