"""Choice in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.choice.plan import Intervals
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.listed import Listed
from tensorgen_server.operations.common.reference import U64, double_words, multiply_high


def elements(indices: U64, key: Key, table: Intervals | Listed, dtype: DType) -> Array:
    if isinstance(table, Listed):
        return table.values[indices].astype(dtype.dtype)
    points = multiply_high(double_words(key, indices)[0], np.uint64(table.ends[-1]))
    return np.searchsorted(table.ends, points.astype(np.int64), "right").astype(dtype.dtype)
