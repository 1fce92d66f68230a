"""Arranges a shuffle's items on a grid."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.arithmetic import ceil_div, round_up
from tensorgen.values.recipes import Randperm
from tensorgen_server.operations.common.constants import Constants

FEISTEL_MULTIPLIERS = 0x21F0AAAD, 0x735A2D97
SMALL_SHUFFLE = 4096
"""Up to this n a shuffle is Fisher-Yates, since a Feistel network mixes a small grid too slowly."""


class Grid(NamedTuple):
    """A shuffle of n items, as a Feistel network on a grid of at least n cells."""

    n: int
    rows: int
    columns: int
    rounds: int


class InverseGrid(NamedTuple):
    """The inverse of the shuffle on the `Grid` with the same fields."""

    n: int
    rows: int
    columns: int
    rounds: int


def inputs(recipe: Randperm) -> tuple[Hashable, ...]:
    return recipe.n, recipe.inverse


def reduce(n: int, inverse: bool) -> Constants:
    # Each pair of rounds divides the correlation between two inputs by about the side's length. So a small grid needs
    # more rounds.
    return Constants((InverseGrid if inverse else Grid)(n, *sides_of(n), rounds=12 if n <= 2**20 else 8))


def sides_of(n: int) -> tuple[int, int]:
    """Returns the numbers of rows and columns for n items.

    The number of rows is even, because rotations along sides of odd length give only even permutations.
    """
    cells = max(n, 1)
    rows = round_up(math.isqrt(cells - 1) + 1, 2)
    return rows, ceil_div(cells, rows)
