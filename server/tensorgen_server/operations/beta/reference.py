"""Beta in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.beta.plan import CubePair
from tensorgen_server.operations.common.constants import MAX_ATTEMPTS
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    exp,
    narrow,
)
from tensorgen_server.operations.gamma.reference import cubes


def elements(indices: U64, key: Key, pair: CubePair, dtype: DType) -> Array:
    first, first_logs = cubes(indices, key, pair.first)
    second, second_logs = cubes(indices, key, pair.second, MAX_ATTEMPTS)
    lead = second_logs - first_logs
    first = first * exp(np.minimum(lead, 0))
    second = second * exp(np.minimum(-lead, 0))
    return narrow(first / (first + second), dtype)
