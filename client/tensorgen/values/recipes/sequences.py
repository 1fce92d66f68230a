"""Recipes that draw no random numbers."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from tensorgen.values.arguments import (
    Number,
    ScalarLike,
    ShapeLike,
    as_any_number,
    as_flag,
    as_number,
    as_shape,
    as_whole,
)
from tensorgen.values.dtypes import DType
from tensorgen.values.eager import runs_eagerly
from tensorgen.values.profiles import Gpu, Profile
from tensorgen.values.recipes.base import BaseRecipe


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, eq=False)
class Linspace(BaseRecipe):
    """Evenly spaced values from `start` to `stop`.

    Args:
        start: The first value.
        stop: The last value.
        num: The number of values.
        endpoint: Whether to include `stop`.
        dtype: The element type. Default: float32, or float64 in the numpy and python profiles.
        profile: The name of the `Profile` whose numbers to produce.
        gpu: The card to imitate, as a name or a `Gpu`. Only the torch-cuda profile takes one.

    Raises:
        InvalidArgument: `start` or `stop` is not finite, or `num` is negative.

    Example:
        >>> client.fetch(tensorgen.Linspace(0, 1, 5))
        array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """

    operation: ClassVar[str] = "linspace"
    rpc: ClassVar[str] = "Linspace"
    _depends_on_card: ClassVar[bool] = False
    start: Number
    stop: Number
    num: int
    endpoint: bool
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        start: ScalarLike,
        stop: ScalarLike,
        num: ScalarLike,
        *,
        endpoint: bool = True,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        count = as_whole("num", num)
        self.__dict__.update(
            start=as_number("start", start),
            stop=as_number("stop", stop),
            num=count,
            shape=(count,),
            endpoint=as_flag("endpoint", endpoint),
        )

    def family(self) -> Hashable:
        """Returns the fields and the signs of both ends. The frameworks tell -0.0 from 0.0, but `==` does not."""
        return super().family(), math.copysign(1, self.start), math.copysign(1, self.stop)

    def __eq__(self, other: object) -> bool:
        return self.family() == other.family() if isinstance(other, Linspace) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.family())


@runs_eagerly("__init__")
@dataclass(frozen=True, init=False, eq=False)
class Full(BaseRecipe):
    """A tensor whose elements all have one value.

    Args:
        shape: The shape of the tensor.
        value: The value. A float dtype rounds it once, and takes inf, -inf and nan.
        dtype: The element type. Default: float32.
        profile: The name of a `Profile`. Only the native profile has this operation.
        gpu: Must be None in the native profile.

    Raises:
        InvalidArgument: `value` is not a number.

    Example:
        >>> client.fetch(tensorgen.Full(3, -np.inf))
        array([-inf, -inf, -inf], dtype=float32)
    """

    operation: ClassVar[str] = "full"
    _depends_on_card: ClassVar[bool] = False
    shape: tuple[int, ...]
    value: Number
    dtype: DType
    profile: Profile
    gpu: Gpu | None

    def __init__(
        self,
        shape: ShapeLike,
        value: ScalarLike,
        *,
        dtype: object = None,
        profile: str = "native",
        gpu: Gpu | str | None = None,
    ) -> None:
        self._set_types(dtype, profile, gpu)
        self.__dict__.update(shape=as_shape(shape), value=as_any_number("value", value))

    def family(self) -> Hashable:
        """Returns its fields in a form in which NaN equals itself, and -0.0 differs from 0.0."""
        value = None if math.isnan(self.value) else (self.value, math.copysign(1, self.value))
        return self.operation, self.shape, value, self.dtype, self.profile, self.gpu

    def __eq__(self, other: object) -> bool:
        return self.family() == other.family() if isinstance(other, Full) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.family())
