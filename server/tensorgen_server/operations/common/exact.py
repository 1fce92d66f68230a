"""The values of a float dtype, in exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from tensorgen.values.dtypes import DType


def floor_log2(numerator: int, denominator: int) -> int:
    """The binary exponent of a positive fraction."""
    guess = numerator.bit_length() - denominator.bit_length()
    return guess - ((numerator << -guess) < denominator if guess < 0 else numerator < (denominator << guess))


def last_place(numerator: int, denominator: int, dtype: DType) -> int:
    """The exponent of the gap between the dtype's values around a fraction that is not negative."""
    if numerator == 0:
        return dtype.tiny_exponent
    return max(floor_log2(numerator, denominator) - dtype.precision + 1, dtype.tiny_exponent)


def round_to(value: Fraction, dtype: DType, rounding: Callable[[Fraction], int] = round) -> Fraction:
    """The nearest value of the dtype; or with `math.ceil` or `math.floor`, the nearest on that side."""
    gap = Fraction(2) ** last_place(abs(value.numerator), value.denominator, dtype)
    return rounding(value / gap) * gap


def pattern_of(value: Fraction, dtype: DType) -> int:
    """The bits of the nearest value of a float dtype."""
    place = last_place(abs(value.numerator), value.denominator, dtype)
    magnitude = round(abs(value) / Fraction(2) ** place) + binade_base(place, dtype)
    return magnitude | ((value < 0) << (8 * dtype.itemsize - 1))


def binade_base(place: int, dtype: DType) -> int:
    """What to add to a count of gaps of 2**place to get a positive value's bits."""
    return (place - dtype.tiny_exponent) << (dtype.precision - 1)


def ceil_to(value: Fraction, dtype: DType) -> Fraction:
    """The least value of the dtype that is not below this one."""
    return round_to(value, dtype, math.ceil)
