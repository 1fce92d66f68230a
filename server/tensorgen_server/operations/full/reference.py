"""Full in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import U64, from_patterns, unsigned
from tensorgen_server.operations.full.plan import Filling


def elements(indices: U64, _: Key, filling: Filling, dtype: DType) -> Array:
    return from_patterns(np.full_like(indices, unsigned(filling.pattern)), dtype)
