"""Mixture in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Mixture, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    sizes, weights = [1, 7, 0, 5, dtype.max - 20, 2], [1, 2, 0, 0, 30, 0.1]
    schedule = {0: weights, size // 3 + 1: [0, 1, 0, 0.5, 0, 0], size // 2 + 2: weights}
    yield Mixture(size, sizes, weights, seed=1, dtype=dtype)
    yield Mixture(size, sizes, schedule, seed=1, dtype=dtype)
    yield Mixture(size, sizes, schedule, shuffle=False, seed=1, dtype=dtype)
    many = {start: weights * 500 for start, weights in schedule.items()}
    yield Mixture(min(size, dtype.max), [1] * 3000, many, counts=True, seed=1, dtype=dtype)
