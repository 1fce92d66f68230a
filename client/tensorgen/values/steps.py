"""Splits long work into short steps. The work is a generator, so its caller can pause or cancel it at each yield."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")
Steps: TypeAlias = Generator[None, None, _T]

STEP = 2**16
"""The elements in one step. That is about a millisecond of work if every element misses the CPU cache."""


def parts(size: int) -> Iterator[slice]:
    """Yields the slices that split an array of this size into steps."""
    return (slice(start, min(start + STEP, size)) for start in range(0, size, STEP))


def finish(steps: Generator[object, None, _T]) -> _T:
    """Runs all the steps, and returns their result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: _T = end.value
            return result
