"""Poisson in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Poisson, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Poisson(size, 3.5, seed=7, dtype=dtype)
    if dtype.itemsize > 1:
        yield Poisson(size, min(dtype.max / 3, 1e15), seed=8, dtype=dtype)
