"""Concatenates the shards in a random order into a line, and cuts the line into lanes that are read round-robin."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import ShardShuffle
from tensorgen.values.steps import Steps, parts
from tensorgen_server.compiler.jit import kernel, multiply_high, unchecked
from tensorgen_server.compiler.types import Integers, LongWords, Table
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import EVERY_INDEX
from tensorgen_server.operations.common.words import draw
from tensorgen_server.operations.randperm import plan as randperm_plan
from tensorgen_server.operations.randperm import sources
from tensorgen_server.operations.randperm.cpu import randperm
from tensorgen_server.operations.shard_shuffle import MAX_LANES

FIRST, LENGTH, ROTATION = range(3)
"""The fields of a lane's row: its start on the line, its length, and the offset in it at which reading begins."""


class Lanes(NamedTuple):
    """The tables that map a position to its sample."""

    shards: Table
    """The row of `randperm.sources` of each shard."""
    lanes: Table
    ends: Integers
    """Where each shard ends on the line, in the line's order."""
    numbers: Integers
    """The shards in that order."""


class InverseLanes(NamedTuple):
    """The tables that map a sample to its position."""

    shards: Table
    lanes: Table
    ends: Integers
    """Where each shard ends among the samples."""
    firsts: Integers
    """Where each shard starts on the line."""
    lane_ends: Integers
    """Where each lane ends on the line, in the line's order."""
    lane_numbers: Integers
    """The lanes in that order."""


def inputs(recipe: ShardShuffle) -> tuple[Hashable, ...]:
    return recipe.sizes, min(recipe.window, recipe.size, MAX_LANES), recipe.inverse


def reduce(sizes: Numbers, width: int, inverse: bool, key: Key) -> Steps[Constants]:
    count = len(sizes)
    grid = randperm_plan.reduce(count, inverse=False).parameters
    shards = np.empty((count, sources.FIELDS), np.int64)
    numbers = np.empty(count, np.int64)
    line = np.empty(count, np.int64)
    ends = np.cumsum(sizes.array)
    for part in parts(count):
        yield
        sources.describe(np.arange(part.start, part.stop), ends[part] - sizes[part], sizes[part], shards[part])
        unchecked(randperm)(EVERY_INDEX, part.start, key, grid, DType.INT64.code, 8, numbers[part].view(np.uint8))
        line[part] = sizes[numbers[part]]
    np.cumsum(line, out=line)
    yield
    lanes = np.empty((width, ROTATION + 1), np.int64)
    lane_ends = np.empty(width, np.int64)
    lane_numbers = np.empty(width, np.int64)
    unchecked(_cut)(sizes.total, draw(key, randperm_plan.SMALL_SHUFFLE, width), lanes, lane_ends, lane_numbers)
    tables: Lanes | InverseLanes = Lanes(shards, lanes, line, numbers)
    if inverse:
        firsts = np.empty(count, np.int64)
        for part in parts(count):
            yield
            firsts[numbers[part]] = line[part] - sizes[numbers[part]]
        tables = InverseLanes(shards, lanes, ends, firsts, lane_ends, lane_numbers)
    return Constants(tables, table_bytes=sizes.array.nbytes + sum(table.nbytes for table in tables))


@kernel
def _cut(total: int, bits: LongWords, lanes: Table, ends: Integers, numbers: Integers) -> None:
    """Arranges the lanes along the line in bit-reversed order of their numbers.

    If the number of ranks is a power of two that divides the window, each rank's lanes are then adjacent. So they share
    the shards at their boundaries.
    """
    width, top, lane, end = len(lanes), 1, 0, 0
    while 2 * top < width:
        top *= 2
    for place in range(width):
        length = total // width + (lane < total % width)
        lanes[lane, FIRST], lanes[lane, LENGTH], lanes[lane, ROTATION] = end, length, multiply_high(bits[lane], length)
        end += length
        ends[place], numbers[place] = end, lane
        bit = top  # increments in bit-reversed order, skipping numbers of `width` or more
        while bit and (lane & bit or lane | bit >= width):
            lane &= ~bit
            bit >>= 1
        lane |= bit
