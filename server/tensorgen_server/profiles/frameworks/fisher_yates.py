"""The shuffle that torch, Paddle and NumPy share, each with its own rule for partners."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.kernels.frameworks import shuffles
from tensorgen_server.profiles.cursors.held import HeldCursor
from tensorgen_server.profiles.cursors.steps import STEP, Steps, identity


class Rule(NamedTuple):
    """Which positions are swapped, and with what."""

    positions: range
    partners: Callable[..., int]
    words_for: Callable[[int], int] = int
    """The fewest words that so many swaps can take. Rejections make the rule find fewer, never more."""


def shuffle_cursor(job: Job, rule: Rule, draw: Callable[[int], Array], state: Callable[[], bytes]) -> Cursor:
    """A cursor on the shuffle. `state` is asked when it is done."""
    n = job.recipe.size
    return HeldCursor(_shuffle(n, rule, draw, state), n, 4, job.selection, job.offset)


def _shuffle(
    n: int, rule: Rule, draw: Callable[[int], Array], state: Callable[[], bytes]
) -> Steps[tuple[Array, bytes]]:
    items = yield from identity(n)
    left, partners = rule.positions, np.empty(min(n, STEP) + 1, np.uint32)
    while left:
        found = rule.partners(draw(rule.words_for(min(len(left), STEP))), left.start, n, partners)
        shuffles.swap(items, left.start, left.step, partners[:found])
        left = left[found:]
        yield
    return items, state()
