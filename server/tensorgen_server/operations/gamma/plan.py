"""Reduces a gamma recipe to the constants of the method of Marsaglia and Tsang (2000), or to an exponential."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Gamma
from tensorgen_server.operations.common.bounds import check_spread
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.exponential import plan as exponential
from tensorgen_server.operations.normal.plan import Bell

STANDARD_NORMAL = Bell(0.0, 1.0, -math.inf, math.inf)

_NORMAL_REACH = 9.2


class Cube(NamedTuple):
    """An attempt is `centre * (1 + slope * z)**3`, for a normal z. The accepted one is divided by exp(margin * decay).

    The margin of an accepted attempt is exponential and independent of its value, so the division multiplies by
    `u**(1 / alpha)`. For an alpha under 1, that turns a value for `alpha + 1` into one for `alpha`. For any other
    alpha, `decay` is 0.
    """

    centre: float
    slope: float
    decay: float


class ScaledCube(NamedTuple):
    """The constants of gamma values."""

    cube: Cube
    scale: float


def inputs(recipe: Gamma) -> tuple[Hashable, ...]:
    return recipe.alpha, recipe.scale, recipe.dtype


def reduce(alpha: float, scale: float, dtype: DType) -> Constants:
    if alpha == 1:
        return exponential.reduce(scale, dtype)
    check_no_overflow(alpha, scale, dtype)
    return Constants(ScaledCube(cube_of(alpha, alpha), scale))


def cube_of(alpha: float, least_alpha: float) -> Cube:
    """Returns the constants for one alpha. If a decay would overflow, all of a recipe's decays shrink by one factor."""
    centre = (alpha + 1 if alpha < 1 else alpha) - 1 / 3
    decay = min(least_alpha * 2.0**1000, 1) / alpha if alpha < 1 else 0.0
    return Cube(centre, 1 / math.sqrt(9 * centre), decay)


def check_no_overflow(alpha: float, scale: float, dtype: DType) -> None:
    """Raises InvalidArgument if the values could overflow the dtype."""
    centre, slope, _ = cube_of(alpha, alpha)
    root = 1 + slope * _NORMAL_REACH
    reach = centre * root * root * root * (1 + 2**-40)  # with a margin for the kernel's rounding errors
    if scale == 1 and reach > dtype.max:
        raise InvalidArgument.about("alpha", alpha, f"one whose values, up to {reach:.4g}, fit {dtype}")
    check_spread(0, scale, reach, dtype)
