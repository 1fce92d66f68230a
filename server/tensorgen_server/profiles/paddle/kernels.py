"""The kernels that turn random words into Paddle's uniform floats and swap partners."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import narrow
from tensorgen_server.compiler.jit import kernel, multiply_high
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, LongWords, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.uniform import Bounds, unpack


@vector_loop(lanes=8, variants=FLOATS)
def _uniform(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    start, span, _, _ = unpack(bounds, dtype)
    word = words.load()
    if dtype is DType.FLOAT64:
        u = (word.to(np.float64) * 2.0**-64).min(1 - 2.0**-53)
    else:
        # The conversion must round once. Folding the lowest 11 bits into one makes the step to float64 exact.
        folded = (word >> 53).equals(0).pick(word, (word | ((word & 0x7FF) + 0x7FF)) & ~0x7FF)
        u = (folded.to(np.float64).to(np.float32) * 2.0**-64).min(1 - 2.0**-24)
    out.store(narrow(u * span + start, dtype))


@kernel
def uniform(words: LongWords, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """Writes uniform floats, from one 64-bit word each."""
    _uniform(count, dtype, words, bounds, out)


@kernel
def partners(words: LongWords, position: int, n: int, out: Words) -> int:
    """Writes the swap partners from `position` up, as libstdc++ does. Returns how many it found.

    The shuffle starts at position 1. Each draw gives two partners by Lemire's method, except that the first gives one
    if n is even.
    """
    found = int(position == 1 and n % 2 == 0)
    if found:
        out[0] = words[0] >> np.uint64(63)
    for word in words[found:]:
        # The pair's number is the upper half of word * first * second. Each product in turn gives one of its digits.
        first, second = np.uint64(position + found + 1), np.uint64(position + found + 2)
        rest, choices = word * first, first * second
        if rest * second < choices and rest * second < (np.uint64(0) - choices) % choices:
            continue
        out[np.uint64(found)], out[np.uint64(found + 1)] = multiply_high(word, first), multiply_high(rest, second)
        found += 2
    return found
