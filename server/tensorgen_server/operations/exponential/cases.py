"""Exponential in the conformance suite."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Exponential, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Exponential(size, 3, seed=7, dtype=dtype)
    yield Exponential(size, scale=math.ldexp(50, dtype.tiny_exponent), seed=8, dtype=dtype)
