"""Reduces a uniform recipe to a range of integers. For floats, the integers count steps of a power of two."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Diagonal, Uniform
from tensorgen_server.compiler.types import signed
from tensorgen_server.operations.common.bounds import check_in_range, check_ordered, integer_bounds, integer_in_range
from tensorgen_server.operations.common.constants import Constants, Overlay
from tensorgen_server.operations.common.exact import pattern_of, round_to

_TICK = -1074
"""Bounds are held as integer multiples of 2**_TICK. `Fraction` would add a tenth to the time of a small call."""


class FloatGrid(NamedTuple):
    """Uniform floats: the integer `base + floor(bits * span / 2**64)`, times `2**exponent`, rounded down."""

    base: int
    span: int
    exponent: int


class IntegerRange(NamedTuple):
    """Uniform integers: `base + floor(u * span)`, for a fraction u of `words` 32-bit words. A span of 0 is 2**64."""

    base: int
    span: int
    words: int


def inputs(recipe: Uniform) -> tuple[Hashable, ...]:
    return recipe.low, recipe.high, recipe.dtype, recipe.diag, recipe.size if recipe.diag else 0


def reduce(low: Number, high: Number, dtype: DType, diag: Diagonal | None, size: int) -> Constants:
    """Checks the bounds, and computes the grid between them."""
    grid = _grid(low, high, dtype)
    return Constants(grid, overlay_of(diag, size, dtype, _pattern(diag.value, dtype)) if diag else None)


def _grid(low: Number, high: Number, dtype: DType) -> FloatGrid | IntegerRange:
    if not dtype.is_float:
        base, count = integer_bounds(low, high, dtype)
        return IntegerRange(base=base, span=signed(count), words=2 if count <= 2**32 else 4)
    check_in_range("low", low, dtype)
    check_in_range("high", high, dtype)
    check_ordered(low, high)
    if low == high:
        first = end = _ticks(round_to(low, dtype))
    else:
        first, end = _ticks(low), _ticks(high)
        place = max(first.bit_length() - dtype.precision, dtype.tiny_exponent - _TICK)
        first = -(-first >> place) << place  # rounds up to a value of the dtype
        if first >= end:
            expected = f"more than {first / 2**-_TICK}: {dtype} has no value in [{low}, {high})"
            raise InvalidArgument.about("high", high, expected)
    largest = max(abs(first), abs(end)) or _ticks(1)
    point_bits, spare_bits = (62, 0) if dtype is DType.FLOAT64 else (30, 32)
    step = max((largest - 1).bit_length() - point_bits, dtype.tiny_exponent - _TICK)
    base = -(-first >> step)
    return FloatGrid(
        base=base, span=signed(((end << spare_bits) >> step) - (base << spare_bits)), exponent=step + _TICK
    )


def _ticks(value: Number) -> int:
    numerator, denominator = value.as_integer_ratio()
    return numerator << (1 - _TICK - denominator.bit_length())


def _pattern(value: Number, dtype: DType) -> int:
    check_in_range("diag.value", value, dtype)
    return pattern_of(value, dtype) if dtype.is_float else integer_in_range("diag.value", value, dtype)


def overlay_of(diag: Diagonal, size: int, dtype: DType, pattern: int) -> Overlay | None:
    """Returns the overlay for a diagonal with this bit pattern, in a tensor of this size, or None if it is empty."""
    if diag.num == 0:
        return None
    stride = min(diag.step + 1, size)
    return Overlay(stride=stride, last=(diag.num - 1) * stride, pattern=signed(pattern % 2 ** (8 * dtype.itemsize)))
