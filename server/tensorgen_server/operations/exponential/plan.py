"""Checks that exponential values fit their dtype."""

from __future__ import annotations

import math
from collections.abc import Hashable

from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Exponential
from tensorgen_server.operations.common.bounds import check_spread, exponential_reach
from tensorgen_server.operations.common.constants import Constants, LocationScale


class ExponentialLine(LocationScale):
    """The constants of exponential values, where z is -log(u)."""


def inputs(recipe: Exponential) -> tuple[Hashable, ...]:
    return recipe.scale, recipe.dtype


def reduce(scale: float, dtype: DType) -> Constants:
    check_spread(0, scale, exponential_reach(dtype), dtype)
    least = math.ldexp(1, dtype.tiny_exponent)
    if scale < least:
        raise InvalidArgument.about("scale", scale, f"at least {least:.3g}, the least positive value of {dtype}")
    return Constants(ExponentialLine(0.0, scale, least))
