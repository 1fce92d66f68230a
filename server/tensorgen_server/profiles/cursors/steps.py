"""Long work as a Python generator that yields every few milliseconds, so that it can be shared and cancelled."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TypeAlias, TypeVar

import numpy as np

from tensorgen_server.kernels.arrays import LongWords, Words
from tensorgen_server.kernels.frameworks import sorting

_T = TypeVar("_T")
Steps: TypeAlias = Generator[None, None, _T]

STEP = 2**18
"""Elements in one step."""

SORT_BYTES = 24
"""Memory that `stable_sort` holds for each item, its arguments included."""


def parts(size: int) -> Iterator[slice]:
    """The stretches of an array that are each one step."""
    return (slice(start, min(start + STEP, size)) for start in range(0, size, STEP))


def identity(n: int) -> Steps[Words]:
    """0..n-1."""
    items = np.empty(n, np.uint32)
    for part in parts(n):
        items[part] = np.arange(part.start, part.stop, dtype=np.uint32)
        yield
    return items


def stable_sort(keys: LongWords, items: Words, bits: int) -> Steps[tuple[LongWords, Words]]:
    """Keys of that many bits in rising order, and their items. The arguments are overwritten."""
    spare_keys, spare_items = np.empty_like(keys), np.empty_like(items)
    for shift in range(0, bits, sorting.DIGIT_BITS):
        counts = np.zeros(sorting.DIGITS, np.int64)
        for part in parts(keys.size):
            sorting.count_digits(keys[part], shift, counts)
            yield
        places = np.cumsum(counts) - counts
        for part in parts(keys.size):
            sorting.scatter(keys[part], items[part], shift, places, spare_keys, spare_items)
            yield
        keys, items, spare_keys, spare_items = spare_keys, spare_items, keys, items
    return keys, items
