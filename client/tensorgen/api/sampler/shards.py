"""Checks how a sampler's dataset is cut into shards."""

from __future__ import annotations

from collections.abc import Sized
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tensorgen.values.arguments import as_whole
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import MOST, Numbers, as_sizes

ShardsLike: TypeAlias = ArrayLike | None
"""The size of each shard, or one size for equal blocks. None is no shards."""


def as_shards(name: str, value: object, samples: int) -> Numbers | None:
    """Returns the size of each shard of a dataset. With one size for all, the last shard may be short."""
    if value is None:
        return None
    if not isinstance(value, Sized) or getattr(value, "ndim", None) == 0:
        size = as_whole(name, value, 1)
        count = max(ceil_div(samples, size), 1)
        if count > MOST["sizes"]:
            expected = f"a size of at least {ceil_div(samples, MOST['sizes']):,}, for at most {MOST['sizes']:,} shards"
            raise InvalidArgument.about(name, size, expected)
        value = np.append(np.full(count - 1, size, np.int64), samples - (count - 1) * size)
    try:
        shards = as_sizes(value)
    except InvalidArgument as error:
        raise error.renamed("sizes", name) from None
    if shards.total != samples:
        raise InvalidArgument.about(name, f"{shards.total:,} samples in all", f"{samples:,}, as the dataset has")
    return shards


def summary_of(shards: Numbers | None) -> str:
    """Returns what a saved state says of shards. There can be too many to list."""
    return "no shards" if shards is None else f"{len(shards)} shards with digest {shards.digest.hex()[:16]}"
