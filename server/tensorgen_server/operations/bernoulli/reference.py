"""Bernoulli in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.bernoulli.plan import Chance
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import U64, double_words, unsigned, words


def elements(indices: U64, key: Key, chance: Chance, dtype: DType) -> Array:
    heads = (words(key, indices >> 1, 1)[0] >> (16 * (indices & 1))) & 0xFFFF
    tails = double_words(key, indices | np.uint64(2**63), 2)[0]
    is_one: Array = (heads < chance.head) | ((heads == chance.head) & (tails < unsigned(chance.tail)))
    return is_one.astype(np.uint8).astype(dtype.dtype)
