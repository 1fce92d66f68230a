"""Full in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Full, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Full(size, -0.1 if dtype.is_float else dtype.max, dtype=dtype)
