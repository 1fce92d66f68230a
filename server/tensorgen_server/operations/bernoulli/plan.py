"""Reduces a probability to the 80 bits that each element's own are compared with."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Bernoulli
from tensorgen_server.compiler.types import signed
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.exact import pattern_of


class Chance(NamedTuple):
    """An element is `one` if its 16 bits are below `head`, or equal that and its further 64 are below `tail`."""

    head: int
    """Up to 2**16."""
    tail: int
    one: int
    """The bits of 1 in the dtype."""


def inputs(recipe: Bernoulli) -> tuple[Hashable, ...]:
    return recipe.p, recipe.dtype


def reduce(p: float, dtype: DType) -> Constants:
    head, tail = divmod(int(math.ldexp(p, 80)), 2**64)
    return Constants(Chance(head=head, tail=signed(tail), one=pattern_of(1, dtype) if dtype.is_float else 1))
