"""Reduces a value to its bits in the dtype."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Full
from tensorgen_server.compiler.types import signed
from tensorgen_server.operations.common.bounds import check_in_range, integer_in_range
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.exact import pattern_of, sign_bit


class Filling(NamedTuple):
    """Every element has the low bytes of `pattern`."""

    pattern: int


def inputs(recipe: Full) -> tuple[Hashable, ...]:
    return recipe.value, math.copysign(1, recipe.value) < 0, recipe.dtype


def reduce(value: Number, is_negative: bool, dtype: DType) -> Constants:
    if not dtype.is_float:
        return Constants(Filling(integer_in_range("value", value, dtype)))
    infinity = pattern_of(dtype.max, dtype) + 1
    if math.isnan(value):
        return Constants(Filling(infinity | 1 << (dtype.precision - 2)))
    if math.isinf(value):
        magnitude = infinity
    else:
        check_in_range("value", value, dtype)
        magnitude = pattern_of(abs(value), dtype)
    return Constants(Filling(signed(magnitude | (sign_bit(dtype) if is_negative else 0))))
