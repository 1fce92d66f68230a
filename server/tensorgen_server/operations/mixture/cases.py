"""Mixture in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Mixture, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Mixture(size, [1, 7, 0, 5, dtype.max - 20, 2], [1, 2, 0, 0, 30, 0.1], seed=1, dtype=dtype)
