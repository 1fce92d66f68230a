"""Launches randperm on CUDA and OpenCL."""

from __future__ import annotations

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.randperm.cpu import device_table
from tensorgen_server.operations.randperm.plan import FEISTEL_MULTIPLIERS, SMALL_SHUFFLE, Grid, InverseGrid

DEFINITIONS = f"""
#define FEISTEL_M0 {FEISTEL_MULTIPLIERS[0]}u
#define FEISTEL_M1 {FEISTEL_MULTIPLIERS[1]}u
#define SMALL_SHUFFLE {SMALL_SHUFFLE}
"""


def call_of(grid: Grid | InverseGrid, key: Key, _: DType) -> KernelCall:
    is_small = grid.n <= SMALL_SHUFFLE
    table = np.empty(grid.n if is_small else grid.rounds, np.int64)
    device_table(key, Grid(*grid), table)
    if isinstance(grid, Grid):
        return KernelCall("randperm", grid, table)
    return KernelCall("inverse_randperm", grid, np.argsort(table).astype(np.int64) if is_small else table)
