"""The shard shuffle and its inverse."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.jit import kernel, scratch
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.search import first_above
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.randperm.sources import FORWARD, INVERSE, SIZE, START, shuffle_tile
from tensorgen_server.operations.shard_shuffle.plan import FIRST, LENGTH, ROTATION, InverseLanes, Lanes


@kernel
def shard_shuffle(walk: Integers, position: int, key: Key, tables: Lanes, _: int, itemsize: int, out: Bytes) -> None:
    (shards, lanes, ends, numbers), size = tables, out.size // itemsize
    values, recent = scratch(TILE, np.int64), scratch(TILE, np.int64)
    which, passes, cells = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    for at in range(TILE):
        recent[at] = 0
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, values)
        for at in range(count):
            turn, lane = divmod(np.uint64(values[at]), np.uint64(len(lanes)))
            ahead = np.int64(turn) - (lanes[lane, LENGTH] - lanes[lane, ROTATION])
            point = lanes[lane, FIRST] + (ahead + lanes[lane, LENGTH] if ahead < 0 else ahead)
            slot = lane % np.uint64(TILE)
            place = np.uint64(recent[slot])  # a lane is nearly always still in the same shard
            if not 0 < ends[place] - point <= shards[np.uint64(numbers[place]), SIZE]:
                place = np.uint64(first_above(ends, point, 0, ends.size - 1))
                recent[slot] = place
            shard = np.uint64(numbers[place])
            which[at], passes[at], cells[at] = shard, 0, shards[shard, SIZE] - (ends[place] - point)
        shuffle_tile(shards, key, FORWARD, which[:count], passes, cells, values.view(np.uint64))
        for at in range(count):
            values[at] += shards[which[at], START]
        store_integers(count, itemsize, values, out[done * itemsize :])


@kernel
def inverse(walk: Integers, position: int, key: Key, tables: InverseLanes, _: int, itemsize: int, out: Bytes) -> None:
    (shards, lanes, ends, firsts, lane_ends, lane_numbers), size = tables, out.size // itemsize
    values = scratch(TILE, np.int64)
    which, passes, cells = scratch(TILE, np.uint64), scratch(TILE, np.uint64), scratch(TILE, np.uint64)
    shard, lane = 0, 0
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, values)
        for at in range(count):
            if not 0 <= values[at] - shards[shard, START] < shards[shard, SIZE]:
                shard = first_above(ends, values[at], 0, ends.size - 1)
            which[at], passes[at], cells[at] = shard, 0, values[at] - shards[shard, START]
        shuffle_tile(shards, key, INVERSE, which[:count], passes, cells, values.view(np.uint64))
        for at in range(count):
            point = firsts[which[at]] + values[at]
            if not 0 <= point - lanes[lane, FIRST] < lanes[lane, LENGTH]:
                lane = lane_numbers[first_above(lane_ends, point, 0, lane_ends.size - 1)]
            turn = point - lanes[lane, FIRST] - lanes[lane, ROTATION]
            values[at] = (turn + lanes[lane, LENGTH] if turn < 0 else turn) * len(lanes) + lane
        store_integers(count, itemsize, values, out[done * itemsize :])


KERNELS = {
    Lanes: CpuKernel(shard_shuffle, grain=2**13, is_quick=False),
    InverseLanes: CpuKernel(inverse, grain=2**13, is_quick=False),
}
