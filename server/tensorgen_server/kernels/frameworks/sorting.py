"""The two halves of a pass of a stable radix sort, each of which can be run on a part of the keys at a time."""

from __future__ import annotations

import numpy as np

from tensorgen_server.kernels.arrays import Integers, LongWords, Words
from tensorgen_server.kernels.compiler.jit import kernel

DIGIT_BITS = 11
DIGITS = 1 << DIGIT_BITS


@kernel
def count_digits(keys: LongWords, shift: int, counts: Integers) -> None:
    for key in keys:
        counts[key >> np.uint64(shift) & np.uint64(DIGITS - 1)] += 1


@kernel
def scatter(keys: LongWords, items: Words, shift: int, places: Integers, new_keys: LongWords, new_items: Words) -> None:
    for at in range(keys.size):
        digit = keys[at] >> np.uint64(shift) & np.uint64(DIGITS - 1)
        place = np.uint64(places[digit])
        new_keys[place], new_items[place] = keys[at], items[at]
        places[digit] += 1
