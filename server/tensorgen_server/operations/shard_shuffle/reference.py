"""The shard shuffle in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import U64
from tensorgen_server.operations.randperm.reference import source_images
from tensorgen_server.operations.randperm.sources import SIZE, START
from tensorgen_server.operations.shard_shuffle.plan import InverseLanes, Lanes


def _samples(positions: U64, key: Key, tables: Lanes) -> U64:
    shards, lanes, ends, numbers = (table.view(np.uint64) for table in tables)
    turns, lane = np.divmod(positions, np.uint64(len(lanes)))
    first, length, rotation = lanes[lane].T
    points = first + (turns + rotation) % length
    places = np.searchsorted(ends, points, "right")
    rows = shards[numbers[places]]
    cells = points - (ends[places] - rows[:, SIZE])
    samples: U64 = rows[:, START] + source_images(key, rows, np.zeros_like(cells), cells)
    return samples


def _positions(samples: U64, key: Key, tables: InverseLanes) -> U64:
    shards, lanes, ends, firsts, lane_ends, lane_numbers = (table.view(np.uint64) for table in tables)
    numbers = np.searchsorted(ends, samples, "right")
    rows = shards[numbers]
    cells = source_images(key, rows, np.zeros_like(samples), samples - rows[:, START], is_inverse=True)
    points = firsts[numbers] + cells
    lane = lane_numbers[np.searchsorted(lane_ends, points, "right")]
    first, length, rotation = lanes[lane].T
    positions: U64 = (points - first + length - rotation) % length * np.uint64(len(lanes)) + lane
    return positions


def elements(indices: U64, key: Key, tables: Lanes | InverseLanes, dtype: DType) -> Array:
    values = _samples(indices, key, tables) if isinstance(tables, Lanes) else _positions(indices, key, tables)
    return values.astype(dtype.dtype)
