"""Integer arithmetic that Python has no operator for."""

from __future__ import annotations


def ceil_div(dividend: int, divisor: int) -> int:
    """Returns the quotient, rounded up."""
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    """Returns the smallest multiple that is at least the value."""
    return value + (-value % multiple)
