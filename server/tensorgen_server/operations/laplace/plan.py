"""Checks that Laplace values fit their dtype."""

from __future__ import annotations

import math
from collections.abc import Hashable

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Laplace
from tensorgen_server.operations.common.bounds import check_spread, exponential_reach
from tensorgen_server.operations.common.constants import Constants, LocationScale


class LaplaceLine(LocationScale):
    """The constants of Laplace values, where z is an exponential value with the lowest random bit as its sign."""


def inputs(recipe: Laplace) -> tuple[Hashable, ...]:
    return recipe.loc, recipe.scale, recipe.dtype


def reduce(loc: float, scale: float, dtype: DType) -> Constants:
    check_spread(loc, scale, exponential_reach(dtype), dtype)
    return Constants(LaplaceLine(loc, scale, -math.inf))
