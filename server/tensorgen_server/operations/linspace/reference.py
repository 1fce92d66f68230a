"""Linspace in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    from_patterns,
    multiply_high,
)
from tensorgen_server.operations.linspace.plan import Segments


def elements(indices: U64, _: Key, segments: Segments, dtype: DType) -> Array:
    table = segments.table.view(np.uint64)
    rows = table[np.searchsorted(table[:, 0], indices, side="right") - 1]
    first, whole, high, low, slope_whole, slope_high, slope_low, ties = rows.T
    steps = indices - first
    carry = multiply_high(steps, slope_low) + (steps * slope_low > ~low)
    partial = steps * slope_high + high
    fraction = partial + carry
    whole = whole + steps * slope_whole + multiply_high(steps, slope_high) + (partial < high) + (fraction < carry)
    return from_patterns(np.where(fraction == 0, whole & ~ties, whole), dtype)
