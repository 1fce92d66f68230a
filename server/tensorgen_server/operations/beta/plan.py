"""Reduces a beta recipe to the constants of two gamma values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.recipes import Beta
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.gamma.plan import Cube, cube_of


class CubePair(NamedTuple):
    """An element is `x / (x + y)`, where x and y are the first and the second gamma value."""

    first: Cube
    second: Cube


def inputs(recipe: Beta) -> tuple[Hashable, ...]:
    return recipe.alpha, recipe.beta


def reduce(alpha: float, beta: float) -> Constants:
    least = min(alpha, beta)
    return Constants(CubePair(cube_of(alpha, least), cube_of(beta, least)))
