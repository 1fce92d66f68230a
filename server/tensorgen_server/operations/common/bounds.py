"""Checks on numbers against a dtype, which several profiles share."""

from __future__ import annotations

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument


def check_in_range(field: str, value: Number, dtype: DType) -> None:
    """Refuses a number beyond the dtype's finite values."""
    if not dtype.min <= value <= dtype.max:
        least, most = (float(end) if dtype.is_float else end for end in (dtype.min, dtype.max))
        raise InvalidArgument.about(field, value, f"{least} to {most}, the range of {dtype}")


def check_spread(loc: float, scale: float, reach: float, dtype: DType) -> None:
    """Refuses a scale with which a standard value of up to `reach` could overflow the dtype."""
    check_in_range("loc", loc, dtype)
    if abs(loc) + reach * scale > dtype.max:
        around = f" around loc={loc}" if loc else ""
        raise InvalidArgument.about("scale", scale, f"one that keeps {reach:.4g} times scale{around} inside {dtype}")


def exponential_reach(dtype: DType) -> int:
    """Returns a bound on the standard values of exponential, Gumbel and Laplace."""
    return 46 if dtype is DType.FLOAT64 else 23


def check_ordered(low: Number, high: Number) -> None:
    """Refuses reversed bounds."""
    if low > high:
        raise InvalidArgument.about("high", high, f"at least low={low}")


def whole_in_range(field: str, value: Number, dtype: DType) -> int:
    """A value of an integer dtype."""
    check_in_range(field, value, dtype)
    if value != int(value):
        raise InvalidArgument.about(field, value, f"a whole number for {dtype}")
    return int(value)


def integer_bounds(low: Number, high: Number, dtype: DType) -> tuple[int, int]:
    """The least value and the number of values in [low, high)."""
    least = whole_in_range("low", low, dtype)
    if high != int(high) or not least < high <= dtype.max + 1:
        raise InvalidArgument.about("high", high, f"a whole number above low={low}, at most {dtype.max + 1} in {dtype}")
    return least, int(high) - least
