"""NumPy's `choice`, which has a method of its own for each of: with or without `p`, with or without replacement."""

from __future__ import annotations

from collections.abc import Callable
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


def choice_cursor(recipe: Choice, job: Job) -> Cursor:
    """Returns the cursor, in either profile."""
    bits, n, weights = sources.bits_of(recipe, job), recipe.items, recipe.weights
    if isinstance(weights, Numbers) and recipe.replace:
        return sequential_cursor(job, Choices(weights, _fractions(bits)))
    if isinstance(weights, Numbers):
        return _held(job, lambda: _in_rounds(weights, recipe.size, _fractions(bits.copy())), 16 * n)
    if recipe.replace:
        return sequential_cursor(job, sources.BoundedIntegers(0, n, recipe.dtype, bits))
    if isinstance(bits, Pcg):
        # NumPy shuffles the end of all the indices if they are few, and else keeps a hash table of the drawn ones.
        memory = 8 * n if n // 50 < recipe.size else 20 * recipe.size
        return _held(job, lambda: _sample(n, recipe.size, bits.copy()), memory)
    return permutation_cursor(n, recipe, job)


def _fractions(bits: Pcg | SpareTwister) -> Source[Any]:
    return sources.PcgFloats(bits) if isinstance(bits, Pcg) else sources.LegacyFloats(bits)


def _held(job: Job, build: Callable[[], Steps[Built]], memory: int) -> Cursor:
    cursor = HeldCursor(Holding(build), job.recipe.size, 8, job.selection, job.offset)
    cursor.memory += memory
    return cursor


def _sample(n: int, count: int, pcg: Pcg) -> Steps[Built]:
    yield
    return pcg.generator.choice(n, count, replace=False), pcg.state()


def _in_rounds(weights: Numbers, count: int, fractions: Source[Any]) -> Steps[Built]:
    """Each round draws as many as are missing, with replacement, among those not yet drawn. It keeps the new ones."""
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
