"""Timing, and the rows that it gives."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

Side: TypeAlias = Callable[[], object]
Peers: TypeAlias = Mapping[str, Side]


class Row(NamedTuple):
    """A comparison, if it has a ratio; else a plain figure."""

    case: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: float | None = None
    """The peer's time over ours."""


def medians(*sides: Side, rounds: int = 7) -> list[float]:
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


def ratio_row(case: str, ours: float, peer: str, theirs: float) -> Row:
    """A comparison of two times."""
    return Row(case, duration(ours), peer, duration(theirs), theirs / ours)


def compare(case: str, ours: Side, peers: Peers, rounds: int = 7) -> Row:
    """Times every peer once, and then ours in turns with those near the fastest. The row names the fastest."""
    trial = dict(zip(peers, medians(*peers.values(), rounds=1), strict=True))
    finalists = [name for name, seconds in trial.items() if seconds <= 2 * min(trial.values())]
    our_time, *times = medians(ours, *(peers[name] for name in finalists), rounds=rounds)
    their_time, name = min(zip(times, finalists, strict=True))
    return ratio_row(case, our_time, name, their_time)


def use_one_core() -> None:
    """Pins this process. Call it before any framework sizes its thread pool."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
