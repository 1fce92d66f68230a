"""Bernoulli in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Bernoulli, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Bernoulli(size, 0.3, seed=1, dtype=dtype)
    if dtype is DType.BOOL:
        yield from (Bernoulli(size, p, seed=2, stream=3) for p in (0, 1e-5, 1))
