"""Beta in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Beta, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Beta(size, 2, 5, seed=7, dtype=dtype)
    yield Beta(size, 0.2, 0.005, seed=8, dtype=dtype)
