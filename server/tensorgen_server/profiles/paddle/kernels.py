"""Paddle's ways from random words to uniform floats and to a shuffle's partners."""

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
    """From one 64-bit word each."""
    _uniform(count, dtype, words, bounds, out)


@kernel
def partners(words: LongWords, position: int, n: int, out: Words) -> int:
    """Upwards from 1, as libstdc++ does: two partners from one draw by Lemire's method, but one first if n is even."""
    found = 0
    for word in words:
        here = position + found
        if here == 1 and n % 2 == 0:
            out[0], found = word >> np.uint64(63), 1
            continue
        choices = np.uint64((here + 1) * (here + 2))
        if word * choices < choices and word * choices < (np.uint64(0) - choices) % choices:
            continue
        first = multiply_high(word, here + 1)  # the pair's number // (here + 2), with no division
        out[found], out[found + 1] = first, multiply_high(word, choices) - first * np.uint64(here + 2)
        found += 2
    return found
