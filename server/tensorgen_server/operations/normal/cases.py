"""Normal in the conformance suite."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Normal, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    tiny = math.ldexp(1, dtype.tiny_exponent)
    yield Normal(size, 0.5, 2, seed=7, dtype=dtype)
    yield Normal(size, 0, 50 * tiny, seed=8, dtype=dtype)
    yield Normal(size, 0, 50 * tiny, low=0, seed=9, dtype=dtype)
    yield Normal(size, low=40, high=41, seed=10, dtype=dtype)
