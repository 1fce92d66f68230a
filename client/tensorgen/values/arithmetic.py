"""Integer arithmetic that Python has no operator for."""

from __future__ import annotations


def ceil_div(dividend: int, divisor: int) -> int:
    """The quotient, rounded up."""
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    """The least multiple that is not below the value."""
    return value + (-value % multiple)
