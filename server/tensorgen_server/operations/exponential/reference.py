"""Exponential in plain NumPy."""

from __future__ import annotations

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    moved_and_scaled,
    standard_exponential,
)
from tensorgen_server.operations.exponential.plan import ExponentialLine


def elements(indices: U64, key: Key, line: ExponentialLine, dtype: DType) -> Array:
    return moved_and_scaled(standard_exponential, indices, key, line, dtype)
