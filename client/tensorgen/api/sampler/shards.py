"""Checks a sampler's `shards` argument, and summarises it for saved states."""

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
"""The size of each shard, or one size for equal blocks, or None for a dataset without shards."""


def as_shards(name: str, value: object, samples: int) -> Numbers | None:
    """Returns the size of each shard of a dataset. If `value` is one size, the last shard may be smaller."""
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
    """Returns the text that identifies shards in a saved state. It has a digest, since a list could be too long."""
    return "no shards" if shards is None else f"{len(shards)} shards with digest {shards.digest.hex()[:16]}"
