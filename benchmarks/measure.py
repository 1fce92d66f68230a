"""Timing, and the rows that it gives."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """A comparison, if it has a ratio; else a plain figure."""

    case: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: float | None = None
    """The peer's time over ours."""
    target: float | None = None


def medians(*sides: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each side's median seconds. The sides take turns, after one call each to warm up. Freeing is not timed."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            result = side()
            taken.append(time.perf_counter() - start)
            del result
    return [statistics.median(taken[1:]) for taken in times]


def duration(seconds: float) -> str:
    """Three digits, and a unit."""
    scale, unit = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")) if seconds >= pair[0] or pair[1] == "ns"
    )
    return f"{seconds / scale:.3g} {unit}"


def ratio_row(case: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    """A comparison of two times."""
    return Row(case, duration(ours), peer, duration(theirs), theirs / ours, target)


def compare(
    case: str,
    ours: Callable[[], object],
    peer: str,
    theirs: Callable[[], object],
    target: float | None = None,
    rounds: int = 7,
) -> Row:
    """Times both sides."""
    our_time, their_time = medians(ours, theirs, rounds=rounds)
    return ratio_row(case, our_time, peer, their_time, target)
