"""Gumbel in plain NumPy."""

from __future__ import annotations

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    moved_and_scaled,
    negative_log,
    standard_exponential,
)
from tensorgen_server.operations.gumbel.plan import GumbelLine


def _standard(bits: Array) -> Array:
    return negative_log(standard_exponential(bits))


def elements(indices: U64, key: Key, line: GumbelLine, dtype: DType) -> Array:
    return moved_and_scaled(_standard, indices, key, line, dtype)
