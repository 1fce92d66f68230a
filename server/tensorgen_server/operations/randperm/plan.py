"""Lays a shuffle's items on a grid."""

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


def inputs(recipe: Randperm) -> tuple[Hashable, ...]:
    return (recipe.n,)


def reduce(n: int) -> Constants:
    # An even side, because moves along odd ones are all even permutations. Each pair of rounds divides what links
    # two inputs by about the side's length, so a small grid needs more of them.
    cells = max(n, 1)
    root = math.isqrt(cells - 1) + 1
    rows = round_up(root, 2)
    return Constants(Grid(n=n, rows=rows, columns=ceil_div(cells, rows), rounds=12 if n <= 2**20 else 8))
