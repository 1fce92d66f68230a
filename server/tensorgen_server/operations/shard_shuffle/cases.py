"""The shard shuffle in the conformance suite."""

from __future__ import annotations

from collections.abc import Iterator

from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Recipe, ShardShuffle


def recipes(size: int, dtype: DType) -> Iterator[Recipe]:
    total = min(size, dtype.largest_shuffle)
    sizes = [total // 2, 0, *[total // 32] * 8]
    for inverse in (False, True):
        yield ShardShuffle([*sizes, total - sum(sizes)], 6, inverse=inverse, seed=1, dtype=dtype)
