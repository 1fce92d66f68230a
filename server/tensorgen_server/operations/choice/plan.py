"""Reduces the weights to cumulative integer sums, with a guide table that says where to start each search."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Choice
from tensorgen.values.steps import Steps, parts
from tensorgen_server.compiler.types import Integers, Words
from tensorgen_server.operations.choice.race import winners
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import NO_KEY, Key
from tensorgen_server.operations.common.listed import Listed


class Intervals(NamedTuple):
    """An element is the first class whose cumulative sum in `ends` is above a random point below the total."""

    ends: Integers
    guide: Words
    """`guide[b]` is the class of the point `b << shift`."""
    shift: int


def inputs(recipe: Choice) -> tuple[Hashable, ...]:
    return recipe.weights, None if recipe.replace else recipe.size


def reduce(weights: Numbers, draws: int | None, key: Key = NO_KEY) -> Steps[Constants]:
    """Builds the table. `draws` is the number of draws without replacement, or None for draws with replacement."""
    if draws is not None:
        classes = yield from winners(weights, draws, key)
        return Constants(Listed(classes), table_bytes=weights.array.nbytes + classes.nbytes)
    count, scale, bound = len(weights), 32 - math.frexp(weights.greatest)[1], 0
    for part in parts(count):
        bound += int((_scaled(weights[part], scale) + 1).sum())
        yield
    scale += 63 - bound.bit_length()
    ends, total = np.empty(count, np.int64), 0
    for part in parts(count):
        np.cumsum(_scaled(weights[part], scale), out=ends[part])
        ends[part] += total
        total = int(ends[part.stop - 1])
        yield
    buckets = max(count, min(4 * count, 2**16))  # uses more buckets if they still fit in the cache
    shift = total.bit_length() - (buckets - 1).bit_length()
    guide = yield from _guide(ends, shift)
    return Constants(Intervals(ends, guide, shift), table_bytes=weights.array.nbytes + ends.nbytes + guide.nbytes)


def _scaled(weights: Array, exponent: int) -> Array:
    """Returns floor(weights * 2**exponent).

    It uses two factors because a single one could overflow, and `np.ldexp` takes several times as long.
    """
    half = exponent // 2
    with np.errstate(under="ignore"):
        scaled: Array = weights * 2.0**half
        scaled *= 2.0 ** (exponent - half)
    return scaled.astype(np.int64)


def _guide(ends: Integers, shift: int) -> Steps[Words]:
    guide = np.empty((int(ends[-1]) >> shift) + 2, np.uint32)
    for part in parts(guide.size):
        guide[part] = 0
        yield
    for part in parts(ends.size):  # if several classes end in one bucket, the last one wins
        guide[((ends[part] - 1) >> shift) + 1] = np.arange(part.start + 1, part.stop + 1, dtype=np.uint32)
        yield
    for part in parts(guide.size):
        stretch = guide[max(part.start - 1, 0) : part.stop]
        np.maximum.accumulate(stretch, out=stretch)
        yield
    return guide
