"""NumPy's `choice`. It has four algorithms: with or without `p`, and with or without replacement."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Choice
from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.cursors.held import Built, HeldCursor, Holding
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.choices import Choices
from tensorgen_server.profiles.numpy import kernels, sources
from tensorgen_server.profiles.numpy.permutation import permutation_cursor
from tensorgen_server.profiles.numpy.sample import sample_cursor


def choice_cursor(recipe: Choice, job: Job) -> Cursor:
    """Returns the cursor, for either NumPy profile."""
    bits, n, weights = sources.bits_of(recipe, job), recipe.items, recipe.weights
    if isinstance(weights, Numbers) and recipe.replace:
        return sequential_cursor(job, Choices(weights, _fractions(bits)))
    if isinstance(weights, Numbers):
        holding = Holding(lambda: _in_rounds(weights, recipe.size, _fractions(bits.copy())))
        cursor = HeldCursor(holding, recipe.size, 8, job.selection, job.offset)
        cursor.memory += 16 * n
        return cursor
    if recipe.replace:
        return sequential_cursor(job, sources.BoundedIntegers(0, n, recipe.dtype, bits))
    if isinstance(bits, Pcg):
        return sample_cursor(n, bits, job)
    return permutation_cursor(n, recipe, job)


def _fractions(bits: Pcg | SpareTwister) -> Source[Any]:
    return sources.PcgFloats(bits) if isinstance(bits, Pcg) else sources.LegacyFloats(bits)


def _in_rounds(weights: Numbers, count: int, fractions: Source[Any]) -> Steps[Built]:
    """Draws weighted indices without replacement, in rounds.

    Each round draws the missing number of indices, with replacement, from those not yet drawn. It keeps the distinct
    ones.
    """
    left, drawn, found = np.empty(len(weights)), np.empty(count, np.int64), 0
    for part in parts(left.size):
        left[part] = weights[part]
        yield
    while found < count:
        choices = Choices(left, fractions)
        yield from choices.prepare()
        for part in parts(count - found):
            indices = np.empty(part.stop - part.start, np.int64)
            choices.read(indices)
            found += kernels.keep_new(indices, left, drawn[found:])
            yield
    return drawn, fractions.state()
