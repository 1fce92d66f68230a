"""Reduces a probability to an 80-bit threshold, which each element's random bits are compared with."""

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
    """An element is `one` if its first 16 bits are below `head`, or equal `head` and its next 64 are below `tail`."""

    head: int
    """From 0 to 2**16, inclusive."""
    tail: int
    one: int
    """The bit pattern of 1 in the dtype."""


def inputs(recipe: Bernoulli) -> tuple[Hashable, ...]:
    return recipe.p, recipe.dtype


def reduce(p: float, dtype: DType) -> Constants:
    head, tail = divmod(int(math.ldexp(p, 80)), 2**64)
    return Constants(Chance(head=head, tail=signed(tail), one=pattern_of(1, dtype) if dtype.is_float else 1))
