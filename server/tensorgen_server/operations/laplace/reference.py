"""Laplace in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    moved_and_scaled,
    standard_exponential,
)
from tensorgen_server.operations.laplace.plan import LaplaceLine


def _standard(bits: Array) -> Array:
    size = standard_exponential(bits | 1)
    return np.where(bits & 1, -size, size)


def elements(indices: U64, key: Key, line: LaplaceLine, dtype: DType) -> Array:
    return moved_and_scaled(_standard, indices, key, line, dtype)
