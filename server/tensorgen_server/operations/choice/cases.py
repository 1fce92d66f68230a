"""Choice in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Choice, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Choice(size, [0, 3, 0, 0, *[1e-3] * 99, 1, 0], seed=1, dtype=dtype)
