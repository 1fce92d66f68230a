"""Linspace in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Linspace, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Linspace(100, -3.3 if dtype.min else 0.1, size, dtype=dtype)
