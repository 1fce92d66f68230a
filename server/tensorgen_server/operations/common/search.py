"""A binary search for kernels."""

from __future__ import annotations

from tensorgen_server.compiler.jit import helper
from tensorgen_server.compiler.types import Integers


@helper
def first_above(ends: Integers, point: int, low: int, high: int) -> int:
    """Returns the first index from `low` to `high` at which `ends` is above the point."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ends[middle] <= point else (low, middle)
    return low
