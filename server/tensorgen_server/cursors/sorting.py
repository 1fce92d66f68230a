"""A stable radix sort, in steps."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.steps import STEP, Steps, parts
from tensorgen_server.compiler.jit import kernel, prefetch, unchecked
from tensorgen_server.compiler.types import Integers, LongWords, Table, Words

SORT_BYTES = 24
"""The bytes that `stable_sort` needs for each item, including its arguments."""

_FEW = 2**13
_PAGE_ITEMS = 512
_MAX_CACHED = 2**19  # up to this many items, prefetching only adds work
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS

SPARE_BIT = 3 * _DIGIT_BITS
"""The lowest bit that a sort by 32 bits ignores."""


def identity(n: int) -> Steps[Words]:
    """Returns the integers from 0 to n-1."""
    if n <= _FEW:
        return np.arange(n, dtype=np.uint32)
    items = np.empty(n, np.uint32)
    for part in parts(n):
        unchecked(_count_up)(part.start, items[part])
        yield
    return items


def stable_sort(keys: LongWords, items: Words, bits: int) -> Steps[tuple[LongWords, Words]]:
    """Returns the keys sorted by their low `bits` bits, and their items, if any. The arguments are overwritten.

    The sort is twice as fast with an empty `items`. A caller with 32-bit keys can pack each item into its key instead,
    from SPARE_BIT up.
    """
    spare_keys, spare_items = np.empty_like(keys), np.empty_like(items)
    if keys.size > STEP:  # Touch the pages in steps. Otherwise the first scatter would fault them all in at once.
        for part in parts(keys.size):
            spare_keys[part][::_PAGE_ITEMS] = spare_items[part][::_PAGE_ITEMS] = 0
            yield
    counts = np.zeros((ceil_div(bits, _DIGIT_BITS), _DIGITS), np.int64)
    for part in parts(keys.size):
        unchecked(_count_digits)(keys[part], counts)
        yield
    _accumulate(counts)
    for row, places in enumerate(counts):
        for part in parts(keys.size):
            unchecked(_scatter)(keys[part], items[part], row * _DIGIT_BITS, places, spare_keys, spare_items)
            yield
        keys, items, spare_keys, spare_items = spare_keys, spare_items, keys, items
    return keys, items


@kernel
def _count_up(start: int, out: Words) -> None:
    """Writes consecutive integers from `start`. It is faster than `np.arange`, except for short arrays."""
    for at in range(out.size):
        out[at] = start + at


@kernel
def _count_digits(keys: LongWords, counts: Table) -> None:
    """Counts the values of each digit of the keys. `counts` has a row for each digit, lowest first."""
    for row in range(len(counts)):
        for key in keys:
            counts[row, (key >> np.uint64(row * _DIGIT_BITS)) & np.uint64(_DIGITS - 1)] += 1


@kernel
def _accumulate(counts: Table) -> None:
    """Replaces each count with the sum of those before it in its row."""
    for row in range(len(counts)):
        total = 0
        for digit in range(_DIGITS):
            counts[row, digit], total = total, total + counts[row, digit]


@kernel
def _scatter(
    keys: LongWords, items: Words, shift: int, places: Integers, new_keys: LongWords, new_items: Words
) -> None:
    for at in range(keys.size):
        digit = (keys[at] >> np.uint64(shift)) & np.uint64(_DIGITS - 1)
        place = places[digit]
        places[digit], new_keys[np.uint64(place)] = place + 1, keys[at]
        if items.size:
            new_items[np.uint64(place)] = items[at]
        if new_keys.size > _MAX_CACHED and not place % 8:  # the hardware prefetcher cannot follow so many streams
            prefetch(new_keys, place + 8)
            prefetch(new_items, place + 16 if items.size else 0)
