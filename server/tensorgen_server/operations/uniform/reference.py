"""Uniform in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    double_words,
    from_patterns,
    multiply_high,
    unsigned,
    words,
)
from tensorgen_server.operations.uniform.plan import FloatGrid, IntegerRange


def elements(indices: U64, key: Key, grid: FloatGrid | IntegerRange, dtype: DType) -> Array:
    return _floats(indices, key, grid, dtype) if isinstance(grid, FloatGrid) else _integers(indices, key, grid, dtype)


def _floats(indices: U64, key: Key, grid: FloatGrid, dtype: DType) -> Array:
    bits = double_words(key, indices)[0] if dtype is DType.FLOAT64 else words(key, indices, 1)[0]
    points = multiply_high(bits, unsigned(grid.span)).astype(np.int64) + grid.base
    # Clearing the bits that the dtype has no room for rounds down, on either side of zero; the rest is exact.
    excess = np.frexp((np.abs(points) >> dtype.precision).astype(np.float64))[1]
    values: Array = np.ldexp(((points >> excess) << excess).astype(np.float64), grid.exponent)
    return values.astype(dtype.dtype)


def _integers(indices: U64, key: Key, bounds: IntegerRange, dtype: DType) -> Array:
    *lower, upper = double_words(key, indices, bounds.words // 2)
    span = unsigned(bounds.span)
    offsets = multiply_high(upper, span) if span else upper
    if lower:
        offsets = offsets + (multiply_high(lower[0], span) > ~(upper * span))
    return from_patterns(offsets + unsigned(bounds.base), dtype)
