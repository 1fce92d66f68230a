"""Rounds numbers to a float dtype, in exact arithmetic."""

from __future__ import annotations

import math

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType


def floor_log2(numerator: int, denominator: int) -> int:
    """Returns the binary exponent of a positive fraction."""
    guess = numerator.bit_length() - denominator.bit_length()
    is_too_high = (numerator << -guess) < denominator if guess < 0 else numerator < (denominator << guess)
    return guess - 1 if is_too_high else guess


def last_place(numerator: int, denominator: int, dtype: DType) -> int:
    """Returns the exponent of the dtype's unit in the last place (ulp) at a non-negative fraction."""
    if numerator == 0:
        return dtype.tiny_exponent
    return max(floor_log2(numerator, denominator) - dtype.precision + 1, dtype.tiny_exponent)


def round_to(value: Number, dtype: DType, upwards: bool = False) -> float:
    """Returns the nearest value of a float dtype or, with `upwards`, the smallest that is not below `value`."""
    return math.ldexp(*_in_gaps(value, dtype, upwards))


def pattern_of(value: Number, dtype: DType) -> int:
    """Returns the bits of the nearest value of a float dtype."""
    gaps, place = _in_gaps(abs(value), dtype, upwards=False)
    return (gaps + binade_base(place, dtype)) | (sign_bit(dtype) if value < 0 else 0)


def sign_bit(dtype: DType) -> int:
    """Returns the mask of a float dtype's sign bit."""
    return 1 << (8 * dtype.itemsize - 1)


def _in_gaps(value: Number, dtype: DType, upwards: bool) -> tuple[int, int]:
    """Rounds a number to a multiple of its ulp. Returns the multiple, and the exponent of the ulp."""
    numerator, denominator = value.as_integer_ratio()
    place = last_place(abs(numerator), denominator, dtype)
    numerator <<= max(-place, 0)
    denominator <<= max(place, 0)
    gaps, rest = divmod(numerator, denominator)
    rounds_up = rest > 0 if upwards else (2 * rest, gaps % 2) > (denominator, 0)
    return gaps + 1 if rounds_up else gaps, place


def binade_base(place: int, dtype: DType) -> int:
    """Returns the offset that turns a count of ulps of size 2**place into the bit pattern of a positive value."""
    return (place - dtype.tiny_exponent) << (dtype.precision - 1)
