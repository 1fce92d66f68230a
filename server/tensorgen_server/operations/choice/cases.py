"""Choice in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Choice, Recipe


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    yield Choice(size, [0, 3, 0, 0, *[1e-3] * 99, 1, 0], seed=1, dtype=dtype)
    count = min(size, dtype.largest_shuffle - 1, 10_000)
    yield Choice(count, np.arange(count + 1) % 7 + 1, replace=False, seed=1, dtype=dtype)
