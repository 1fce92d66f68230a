"""Randperm in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Randperm, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    for inverse in (False, True):
        yield Randperm(min(size, dtype.largest_shuffle), inverse=inverse, seed=1, dtype=dtype)
