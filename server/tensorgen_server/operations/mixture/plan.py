"""Builds a binary tree over the sources that have weight. Each node shares its positions between its two children."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Mixture
from tensorgen.values.steps import Steps
from tensorgen_server.compiler.types import Integers, LongWords, Table
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.randperm.plan import sides_of

STRETCH_MULTIPLIER, NODE_MULTIPLIER = 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03
MIXERS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)
"""The shifts and multipliers of SplitMix64 (Steele, Lea and Flood, 2014)."""

ROUNDS, ROUND_KEY_STEP = 24, 0x9E3779B9
"""Enough rounds for the smallest grids too, so that no source needs a table for each pass."""

NUMBER, START, SIZE, ROWS, COLUMNS = range(5)
"""The fields of a row of `Blend.sources`."""

_NODES_PER_STEP = 512


class Blend(NamedTuple):
    """With m sources, nodes 1 to m-1 have the children 2v and 2v+1, and node m+i is source i."""

    shares: LongWords
    """For each node, its lighter child's share of 2**64."""
    lighter: Integers
    """For each node, that child."""
    sources: Table


def inputs(recipe: Mixture) -> tuple[Hashable, ...]:
    return recipe.sizes, recipe.weights


def reduce(sizes: Numbers, weights: Numbers) -> Steps[Constants]:
    numbers, scale = np.flatnonzero(weights.array), 128 - math.frexp(weights.greatest)[1]
    count, totals = numbers.size, [0] * numbers.size
    sources = np.empty((count, COLUMNS + 1), np.int64)
    sources[:, NUMBER], sources[:, SIZE] = numbers, sizes[numbers]
    sources[:, START] = np.cumsum(sizes.array)[numbers] - sizes[numbers]
    for first in range(0, count, _NODES_PER_STEP):
        yield
        part = sources[first : first + _NODES_PER_STEP]
        part[:, ROWS:] = [sides_of(size) for size in part[:, SIZE].tolist()]
        totals += [int(math.ldexp(weight, scale)) for weight in weights[part[:, NUMBER]].tolist()]
    shares, lighter = np.zeros(count, np.uint64), np.zeros(count, np.int64)
    for node in range(count - 1, 0, -1):
        left, right = totals[2 * node], totals[2 * node + 1]
        totals[node] = left + right
        shares[node] = max((min(left, right) << 64) // max(left + right, 1), 1)
        lighter[node] = 2 * node + (right < left)
        if node % _NODES_PER_STEP == 0:
            yield
    nbytes = sum(array.nbytes for array in (sizes.array, weights.array, shares, lighter, sources))
    return Constants(Blend(shares, lighter, sources), table_bytes=nbytes)
