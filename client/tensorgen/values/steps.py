"""Long work as a Python generator that yields after each short step, so that it can take turns and be cancelled."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")
Steps: TypeAlias = Generator[None, None, _T]

STEP = 2**16
"""Elements in one step: about a millisecond of work, where each may miss the cache."""


def parts(size: int) -> Iterator[slice]:
    """The stretches of an array that are each one step."""
    return (slice(start, min(start + STEP, size)) for start in range(0, size, STEP))


def finish(steps: Generator[object, None, _T]) -> _T:
    """Takes all the steps at once, and returns their result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: _T = end.value
            return result
