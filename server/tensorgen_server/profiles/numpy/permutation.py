"""NumPy's shuffle."""

from __future__ import annotations

from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.steps import STEP
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.fisher_yates import Rule, fisher_yates_cursor
from tensorgen_server.profiles.numpy import kernels, sources


def permutation_cursor(n: int, recipe: RandomRecipe, job: Job) -> Cursor:
    """Returns a cursor on the first `recipe.size` elements of `permutation(n)`."""
    rule = Rule(range(n - 1, 0, -1), kernels.partners, ample_words_for=_ample_words)
    return fisher_yates_cursor(job, n, rule, lambda: sources.bits_of(recipe, job), lambda used: used.state())


def _ample_words(swaps: int) -> int:
    """Returns a number of words that is nearly always enough. A complete shuffle averages under 1.5 words per swap."""
    return min(3 * swaps // 2 + 16, STEP)
