"""Reduces a uniform recipe to a range of integers, which for floats count steps of a power of two."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Uniform
from tensorgen_server.kernels.parameters import FloatGrid, IntegerRange, Overlay, signed
from tensorgen_server.profiles.bounds import check_in_range, check_ordered, integer_bounds, whole_in_range
from tensorgen_server.profiles.native.exact import ceil_to, floor_log2, pattern_of, round_to


def parameters(recipe: Uniform) -> FloatGrid | IntegerRange:
    """Checks the bounds and lays the grid between them."""
    return _grid(recipe.low, recipe.high, recipe.dtype)


@functools.lru_cache(maxsize=1024)
def _grid(low: Number, high: Number, dtype: DType) -> FloatGrid | IntegerRange:
    if not dtype.is_float:
        base, count = integer_bounds(low, high, dtype)
        return IntegerRange(base, signed(count), 2 if count <= 2**32 else 4)
    check_in_range("low", low, dtype)
    check_in_range("high", high, dtype)
    check_ordered(low, high)
    if low == high:
        first = end = round_to(Fraction(low), dtype)
    else:
        first, end = ceil_to(Fraction(low), dtype), Fraction(high)
        if first >= end:
            raise InvalidArgument.about(
                "high", high, f"more than {float(first)}: {dtype} has no value in [{low}, {high})"
            )
    largest = max(abs(first), abs(end)) or Fraction(1)
    point_bits, spare_bits = (62, 0) if dtype is DType.FLOAT64 else (30, 32)
    exponent = max(-floor_log2(largest.denominator, largest.numerator) - point_bits, dtype.tiny_exponent)
    step = Fraction(2) ** exponent
    base = math.ceil(first / step)
    return FloatGrid(base, signed(math.floor((end / step - base) * 2**spare_bits)), exponent)


def overlay(recipe: Uniform) -> Overlay | None:
    """Checks the diagonal's value and finds its bits."""
    diag, dtype = recipe.diag, recipe.dtype
    if diag is None:
        return None
    check_in_range("diag.value", diag.value, dtype)
    pattern = (
        pattern_of(Fraction(diag.value), dtype) if dtype.is_float else whole_in_range("diag.value", diag.value, dtype)
    )
    return overlay_of(recipe, pattern)


def overlay_of(recipe: Uniform, pattern: int) -> Overlay | None:
    """The recipe's diagonal, holding these bits."""
    if recipe.diag is None or recipe.diag.num == 0:
        return None
    stride = min(recipe.diag.step + 1, recipe.size)
    return Overlay(stride, (recipe.diag.num - 1) * stride, signed(pattern % 2 ** (8 * recipe.dtype.itemsize)))
