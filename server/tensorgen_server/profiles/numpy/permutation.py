"""NumPy's shuffle."""

from __future__ import annotations

from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.steps import STEP
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.fisher_yates import Rule, fisher_yates_cursor
from tensorgen_server.profiles.numpy import kernels, sources


def permutation_cursor(n: int, recipe: RandomRecipe, job: Job) -> Cursor:
    """Returns a cursor on `permutation(n)`, or on as much of its start as the recipe has elements."""
    rule = Rule(range(n - 1, 0, -1), kernels.partners, ample_words_for=_ample_words)
    return fisher_yates_cursor(job, n, rule, lambda: sources.bits_of(recipe, job), lambda used: used.state())


def _ample_words(swaps: int) -> int:
    """Nearly always enough to finish at one go: a whole shuffle takes under 1.5 words for a swap, on average."""
    return min(3 * swaps // 2 + 16, STEP)
