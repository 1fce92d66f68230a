"""Builds a tree for each stage of a mixture, and carries each source's count from one stage to the next."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Mixture
from tensorgen.values.schedules import Schedule, stages_of
from tensorgen.values.steps import Steps
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers, LongWords, Table
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import NO_KEY, Key
from tensorgen_server.operations.common.listed import Listed
from tensorgen_server.operations.mixture import tree
from tensorgen_server.operations.randperm import sources


class Blend(NamedTuple):
    """The trees of all stages, concatenated. A tree with m leaves has m entries in each of the last four arrays."""

    starts: Integers
    """The position at which each stage starts."""
    firsts: Integers
    """The index of each stage's first entry, followed by the total number of entries."""
    is_shuffled: int
    shares: LongWords
    lighter: Integers
    sources: Table
    """For each leaf, its row of `randperm.sources`."""
    carried: Integers
    """For each leaf, the offset from its count in this stage's tree to its source's count over all stages."""


def inputs(recipe: Mixture) -> tuple[Hashable, ...]:
    return recipe.sizes, recipe.weights, recipe.shuffle, recipe.num if recipe.counts else None


def reduce(
    sizes: Numbers, weights: Numbers | Schedule, shuffle: bool, counted: int | None, key: Key = NO_KEY
) -> Steps[Constants]:
    """Builds the trees. If `counted` is set, returns instead each source's count among that many positions."""
    starts, rows = stages_of(weights)
    if counted is not None:
        starts = tuple(start for start in starts if start <= counted)
    firsts = np.zeros(len(starts) + 1, np.int64)
    for stage in range(len(starts)):
        yield
        firsts[stage + 1] = firsts[stage] + np.count_nonzero(rows[stage])
    shares = np.zeros(firsts[-1], np.uint64)
    lighter = np.zeros(firsts[-1], np.int64)
    table = np.empty((firsts[-1], sources.FIELDS), np.int64)
    carried = np.zeros(firsts[-1], np.int64)
    offsets = np.cumsum(sizes.array) - sizes.array
    used = np.zeros(len(sizes), np.int64)
    for stage, (start, end) in enumerate(zip(starts, (*starts[1:], counted), strict=True)):
        places, numbers = slice(*firsts[stage : stage + 2]), np.flatnonzero(rows[stage])
        sources.describe(numbers, offsets[numbers], sizes[numbers], table[places])
        yield from tree.build(rows[stage, numbers], shares[places], lighter[places])
        if start:
            carried[places] = used[numbers] - _counts(key, shares[places], lighter[places], start)
        if end is not None:
            used[numbers] = carried[places] + _counts(key, shares[places], lighter[places], end)
    inputs_bytes = sizes.array.nbytes + rows.nbytes
    if counted is not None:
        return Constants(Listed(used), table_bytes=inputs_bytes + used.nbytes)
    blend = Blend(np.array(starts, np.int64), firsts, int(shuffle), shares, lighter, table, carried)
    return Constants(blend, table_bytes=inputs_bytes + sum(getattr(field, "nbytes", 0) for field in blend))


def _counts(key: Key, shares: LongWords, lighter: Integers, end: int) -> Integers:
    """Returns how many of the positions before `end` a tree gives to each of its leaves."""
    totals = np.empty(2 * shares.size, np.uint64)
    unchecked(tree.count_positions)(key, shares, lighter, end, totals)
    return totals[shares.size :].view(np.int64)
