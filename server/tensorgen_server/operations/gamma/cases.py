"""Gamma in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Gamma, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Gamma(size, 1, seed=6, dtype=dtype)
    yield Gamma(size, 1.1, 0.3, seed=7, dtype=dtype)
    yield Gamma(size, 0.005, seed=8, dtype=dtype)
