"""Fisher-Yates shuffles of under 2**31 items.

Each framework's rule turns words into the partners of successive positions, and returns how many it found. Knowing
the partners ahead lets `swap` fetch their cache lines early, which is most of a large shuffle's time.
"""

from __future__ import annotations

import numpy as np

from tensorgen_server.kernels.arrays import LongWords, Words
from tensorgen_server.kernels.compiler.jit import kernel, multiply_high, prefetch

_AHEAD = 64


@kernel
def swap(items: Words, position: int, direction: int, partners: Words) -> None:
    """Swaps position, position + direction, and so on, with their partners."""
    last = partners.size - 1
    for step in range(partners.size):
        prefetch(items, np.int64(partners[min(step + _AHEAD, last)]))
        here, there = np.uint64(position + direction * step), partners[step]
        items[here], items[there] = items[there], items[here]


@kernel
def torch_partners(words: Words, position: int, n: int, partners: Words) -> int:
    """Upwards from 0: a place at or after the position."""
    for step in range(words.size):
        partners[step] = position + step + np.uint32(words[step] % np.uint32(n - position - step))
    return words.size


@kernel
def torch_wide_partners(words: Words, position: int, _: int, partners: Words) -> int:
    """Upwards from 0, from two words each: a place at or before the position."""
    for step in range(words.size // 2):
        bits = np.uint64(words[2 * step]) << np.uint64(32) | np.uint64(words[2 * step + 1])
        partners[step] = bits % np.uint64(position + step + 1)
    return words.size // 2


@kernel
def numpy_partners(words: Words, position: int, _: int, partners: Words) -> int:
    """Downwards from n-1: masked words, with those beyond the position rejected."""
    mask, found = 0xFFFFFFFF, 0
    for word in words:
        while position - found <= mask >> 1:
            mask >>= 1
        partners[found] = word & mask
        found += word & mask <= position - found
    return found


@kernel
def paddle_partners(words: LongWords, position: int, n: int, partners: Words) -> int:
    """Upwards from 1, as libstdc++ does: two partners from one draw by Lemire's method, but one first if n is even."""
    found = 0
    for word in words:
        here = position + found
        if here == 1 and n % 2 == 0:
            partners[0], found = word >> np.uint64(63), 1
            continue
        choices = np.uint64((here + 1) * (here + 2))
        if word * choices < choices and word * choices < (np.uint64(0) - choices) % choices:
            continue
        partners[found], partners[found + 1] = divmod(multiply_high(word, choices), np.uint64(here + 2))
        found += 2
    return found
