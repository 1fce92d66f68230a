"""Uniform in the conformance suite."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Diagonal, Recipe, Uniform


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Uniform(size, 3, 100, diag=Diagonal(size // 8, 6, 127), seed=2, dtype=dtype)
    yield Uniform(size, dtype.min, dtype.max if dtype.is_float else dtype.max + 1, seed=3, stream=4, dtype=dtype)
    if dtype.is_float:
        tiny = math.ldexp(1, dtype.tiny_exponent)
        yield Uniform(size, seed=5, dtype=dtype)
        yield Uniform(size, -700 * tiny, 3000 * tiny, seed=6, dtype=dtype)
    elif dtype.max > 2**50:
        yield Uniform(size, -5, 2**50 + 1, seed=11, dtype=dtype)
