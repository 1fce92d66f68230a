"""The Fisher-Yates shuffle of torch, Paddle, NumPy and Python. Each has its own rule for choosing swap partners.

A rule turns random words into the partners of consecutive positions, and returns how many it found. Cache misses are
most of a large shuffle's time, and knowing the partners in advance lets `swap` prefetch them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorgen.values.steps import STEP, Steps
from tensorgen_server.compiler.jit import kernel, prefetch, unchecked
from tensorgen_server.compiler.types import Words
from tensorgen_server.cursors.held import Built, shuffle_cursor
from tensorgen_server.cursors.sorting import identity
from tensorgen_server.cursors.sources import BitsT
from tensorgen_server.interface import Cursor, Job

_AHEAD = 64
_MAX_CACHED = 2**17  # up to this many items, prefetching only adds work


class Rule(NamedTuple):
    """The positions that a shuffle swaps, and how it finds their partners."""

    positions: range
    partners: Callable[..., int]
    words_for: Callable[[int], int] = int
    """Returns the minimum number of words for this many swaps, so that none is taken from a generator's next call."""
    ample_words_for: Callable[[int], int] | None = None
    """Returns a number of words that is probably enough, for a rule that rejects some. Used if no call follows."""


def fisher_yates_cursor(
    job: Job, n: int, rule: Rule, start: Callable[[], BitsT], state: Callable[[BitsT], bytes]
) -> Cursor:
    """Returns a cursor on the shuffle.

    `start` creates the generator. If the job has a state, `state` is called at the end to get the next one.
    """
    first: BitsT | None = start()  # called now, because it validates the job's state
    wanted = None if job.state is None else state

    def build() -> Steps[Built]:
        nonlocal first
        bits, first = first or start(), None
        return _shuffle(n, rule, bits, wanted)

    return shuffle_cursor(job, n, build, 4)


def _shuffle(n: int, rule: Rule, bits: BitsT, state: Callable[[BitsT], bytes] | None) -> Steps[Built]:
    words_for = rule.words_for if state or rule.ample_words_for is None else rule.ample_words_for
    items = yield from identity(n)
    left, partners = rule.positions, np.empty(min(n, STEP) + 1, np.uint32)
    while left:
        found = unchecked(rule.partners)(bits.draw(words_for(min(len(left), STEP))), left.start, n, partners)
        unchecked(swap)(items, left.start, left.step, partners[:found])
        if left := left[found:]:
            yield
    return items, state(bits) if state else b""


@kernel
def swap(items: Words, position: int, direction: int, partners: Words) -> None:
    """Swaps position, position + direction, and so on, with their partners."""
    ahead = partners[_AHEAD if items.size > _MAX_CACHED else partners.size :]
    for step in range(partners.size):
        if step < ahead.size:
            prefetch(items, np.int64(ahead[step]))
        here, there = np.uint64(position + direction * step), partners[step]
        items[here], items[there] = items[there], items[here]
