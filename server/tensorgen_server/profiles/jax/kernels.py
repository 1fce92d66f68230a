"""JAX's way from random words to uniform floats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import narrow, rounded
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, LongWords
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.uniform import Bounds, unpack


@vector_loop(lanes=16, variants=FLOATS)
def _uniform(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    start, span, _, _ = unpack(bounds, dtype)
    if dtype is DType.FLOAT64:
        u = ((words.load() >> 12) | (0x3FF << 52)).view(np.float64) - 1
    else:
        (y, x), digits = words.load_fields(2, np.uint32), dtype.precision - 1
        used = 8 if dtype is DType.BFLOAT16 else 8 * dtype.itemsize
        u = (((x ^ y) & (2**used - 1)) >> (used - digits)).view(np.int32).to(np.float32) * 2.0**-digits
    value = u.fma(span, start) if dtype.itemsize > 2 else rounded(rounded(u * span, dtype) + start, dtype)
    out.store(narrow(value.max(start), dtype))


@kernel
def uniform(words: LongWords, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """From Threefry's pair of words."""
    _uniform(count, dtype, words, bounds, out)
