"""A stable radix sort, in steps."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.steps import STEP, Steps, parts
from tensorgen_server.compiler.jit import kernel, prefetch, unchecked
from tensorgen_server.compiler.types import Integers, LongWords, Table, Words

SORT_BYTES = 24
"""Memory that `stable_sort` holds for each item, its arguments included."""

_FEW = 2**13
_PAGE_ITEMS = 512
_CACHED = 2**19  # items, so few that to fetch them early only adds work
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS

SPARE_BIT = 3 * _DIGIT_BITS
"""The first that a sort by 32 bits does not look at."""


def identity(n: int) -> Steps[Words]:
    """0..n-1."""
    if n <= _FEW:
        return np.arange(n, dtype=np.uint32)
    items = np.empty(n, np.uint32)
    for part in parts(n):
        unchecked(_count_up)(part.start, items[part])
        yield
    return items


def stable_sort(keys: LongWords, items: Words, bits: int) -> Steps[tuple[LongWords, Words]]:
    """Keys in rising order of so many low bits, and their items, if any. The arguments are overwritten.

    Without items it moves keys twice as fast. An item can ride in the bits of a 32-bit key from SPARE_BIT on.
    """
    spare_keys, spare_items = np.empty_like(keys), np.empty_like(items)
    if keys.size > STEP:  # the first scatter, which writes all over, would fault in every page at once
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
    """Quicker than arange, for more than a few."""
    for at in range(out.size):
        out[at] = start + at


@kernel
def _count_digits(keys: LongWords, counts: Table) -> None:
    """Into a row for each digit of a key, lowest first."""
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
        if new_keys.size > _CACHED and not place % 8:  # a processor cannot follow so many runs by itself
            prefetch(new_keys, place + 8)
            prefetch(new_items, place + 16 if items.size else 0)
