"""Range checks against a dtype, which several profiles share."""

from __future__ import annotations

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument


def check_in_range(field: str, value: Number, dtype: DType) -> None:
    """Raises InvalidArgument if a number is outside the dtype's finite range."""
    if not dtype.min <= value <= dtype.max:
        least, most = (float(end) if dtype.is_float else end for end in (dtype.min, dtype.max))
        raise InvalidArgument.about(field, value, f"{least} to {most}, the range of {dtype}")


def check_spread(loc: float, scale: float, reach: float, dtype: DType) -> None:
    """Raises InvalidArgument if a standard value of up to `reach`, scaled and shifted, could overflow the dtype."""
    check_in_range("loc", loc, dtype)
    if abs(loc) + reach * scale > dtype.max:
        around = f" around loc={loc}" if loc else ""
        raise InvalidArgument.about("scale", scale, f"one that keeps {reach:.4g} times scale{around} inside {dtype}")


def exponential_reach(dtype: DType) -> int:
    """Returns a bound on the standard values of exponential, Gumbel and Laplace."""
    return 46 if dtype is DType.FLOAT64 else 23


def check_ordered(low: Number, high: Number) -> None:
    """Raises InvalidArgument if the bounds are reversed."""
    if low > high:
        raise InvalidArgument.about("high", high, f"at least low={low}")


def integer_in_range(field: str, value: Number, dtype: DType) -> int:
    """Checks that a number is a value of an integer dtype, and returns it as an int."""
    check_in_range(field, value, dtype)
    if value != int(value):
        raise InvalidArgument.about(field, value, f"a whole number for {dtype}")
    return int(value)


def integer_bounds(low: Number, high: Number, dtype: DType) -> tuple[int, int]:
    """Checks integer bounds. Returns the smallest value and the number of values in [low, high)."""
    least = integer_in_range("low", low, dtype)
    if high != int(high) or not least < high <= dtype.max + 1:
        raise InvalidArgument.about("high", high, f"a whole number above low={low}, at most {dtype.max + 1} in {dtype}")
    return least, int(high) - least
