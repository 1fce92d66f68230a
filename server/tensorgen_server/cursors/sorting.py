"""A stable radix sort, in steps."""

from __future__ import annotations

import numpy as np

from tensorgen.values.steps import STEP, Steps, parts
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Integers, LongWords, Words

SORT_BYTES = 24
"""Memory that `stable_sort` holds for each item, its arguments included."""

_PAGE_ITEMS = 512
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


def identity(n: int) -> Steps[Words]:
    """0..n-1."""
    if n <= STEP:
        return np.arange(n, dtype=np.uint32)
    items, first = np.empty(n, np.uint32), np.arange(STEP, dtype=np.uint32)
    for part in parts(n):
        np.add(first[: part.stop - part.start], np.uint32(part.start), out=items[part])  # twice as quick as arange
        yield
    return items


def stable_sort(keys: LongWords, items: Words, bits: int) -> Steps[tuple[LongWords, Words]]:
    """Keys of that many bits in rising order, and their items. The arguments are overwritten."""
    spare_keys, spare_items = np.empty_like(keys), np.empty_like(items)
    if keys.size > STEP:  # the first scatter, which writes all over, would fault in every page at once
        for part in parts(keys.size):
            spare_keys[part][::_PAGE_ITEMS] = spare_items[part][::_PAGE_ITEMS] = 0
            yield
    for shift in range(0, bits, _DIGIT_BITS):
        counts = np.zeros(_DIGITS, np.int64)
        for part in parts(keys.size):
            _count_digits(keys[part], shift, counts)
            yield
        places = np.cumsum(counts) - counts
        for part in parts(keys.size):
            _scatter(keys[part], items[part], shift, places, spare_keys, spare_items)
            yield
        keys, items, spare_keys, spare_items = spare_keys, spare_items, keys, items
    return keys, items


@kernel
def _count_digits(keys: LongWords, shift: int, counts: Integers) -> None:
    for key in keys:
        counts[(key >> np.uint64(shift)) & np.uint64(_DIGITS - 1)] += 1


@kernel
def _scatter(
    keys: LongWords, items: Words, shift: int, places: Integers, new_keys: LongWords, new_items: Words
) -> None:
    for at in range(keys.size):
        digit = (keys[at] >> np.uint64(shift)) & np.uint64(_DIGITS - 1)
        place = np.uint64(places[digit])
        new_keys[place], new_items[place] = keys[at], items[at]
        places[digit] += 1
