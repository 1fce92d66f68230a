"""Checks that Gumbel values fit their dtype."""

from __future__ import annotations

import math
from collections.abc import Hashable

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Gumbel
from tensorgen_server.operations.common.bounds import check_spread, exponential_reach
from tensorgen_server.operations.common.constants import Constants, LocationScale


class GumbelLine(LocationScale):
    """The constants of Gumbel values, where z is -log(-log(u))."""


def inputs(recipe: Gumbel) -> tuple[Hashable, ...]:
    return recipe.loc, recipe.scale, recipe.dtype


def reduce(loc: float, scale: float, dtype: DType) -> Constants:
    check_spread(loc, scale, exponential_reach(dtype), dtype)
    return Constants(GumbelLine(loc, scale, -math.inf))
