"""JAX's way from random words to uniform floats, integers and normal values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.bits.threefry import threefry_loop
from tensorgen_server.compiler.floats import NARROW_FLOATS, narrow, rounded
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Integers, LongWords, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.cursors.sorting import SPARE_BIT
from tensorgen_server.profiles.common.uniform import Bounds, unpack
from tensorgen_server.profiles.jax.erf_inverse import erf_inverse

Key: TypeAlias = tuple[int, int]


def _bits(words: Column, width: int) -> Vector:
    if width == 64:
        return words.load(np.uint64)
    y, x = words.load_fields(2, np.uint32)
    return x ^ y


def _uniform_value(dtype: DType, words: Column, bounds: Sequence[Vector]) -> Vector:
    start, span, _, _ = unpack(bounds, dtype)
    if dtype is DType.FLOAT64:
        u = ((_bits(words, 64) >> 12) | (0x3FF << 52)).view(np.float64) - 1
    else:
        used, digits = 8 if dtype is DType.BFLOAT16 else 8 * dtype.itemsize, dtype.precision - 1
        u = ((_bits(words, 32) & (2**used - 1)) >> (used - digits)).view(np.int32).to(np.float32) * 2.0**-digits
    value = u.fma(span, start) if dtype.itemsize > 2 else rounded(rounded(u * span, dtype) + start, dtype)
    return value.max(start)


@vector_loop(lanes=16, variants=FLOATS)
def _uniform(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    out.store(narrow(_uniform_value(dtype, words, bounds), dtype))


@kernel
def uniform(indices: Integers, key: Key, bounds: Bounds, dtype: int, out: Bytes) -> None:
    """From Threefry's pairs of words, which take the place of the indices."""
    threefry_loop(indices.size, indices, key, indices)
    _uniform(indices.size, dtype, indices, bounds, out)


@vector_loop(lanes=lanes_of(2, 4), variants=NARROW_FLOATS)
def _normal(dtype: DType, words: Column, bounds: Sequence[Vector], bell: Sequence[Vector], out: Column) -> None:
    mean, std = unpack(bell, dtype)
    value = rounded(erf_inverse(_uniform_value(dtype, words, bounds)), dtype)
    value = rounded(value * rounded(value.like(math.sqrt(2)), dtype), dtype)
    out.store(narrow(rounded(value * std, dtype) + mean, dtype))


@kernel
def normal(indices: Integers, key: Key, bounds: Bounds, bell: tuple[float, float], dtype: int, out: Bytes) -> None:
    """As `uniform`, and from those values for a (mean, std)."""
    threefry_loop(indices.size, indices, key, indices)
    _normal(indices.size, dtype, indices, bounds, bell, out)


class Remainders(NamedTuple):
    """`randint`, in 32 bits or for int64 in 64, which wrap. A span of 0 stands for all of them."""

    least: int
    span: int
    reciprocal: int
    """The greatest value of the bits, over the span."""
    multiplier: int


@vector_loop(lanes=16, variants=(1, 2, 4, 8))
def _integers(itemsize: int, upper: Column, lower: Column, rule: Any, out: Column) -> None:
    high, low = (_bits(words, 64 if itemsize == 8 else 32) for words in (upper, lower))

    def remainder(number: Vector) -> Vector:
        return number.divided(rule.span.to(number.dtype), rule.reciprocal.to(number.dtype))[1]

    offset = remainder(remainder(high) * rule.multiplier.to(high.dtype) + remainder(low))
    out.store(offset.to(f"i{itemsize}") + rule.least.to(f"i{itemsize}"))


@kernel
def integers(upper: LongWords, lower: LongWords, rule: Remainders, itemsize: int, out: Bytes) -> None:
    """From the words of two keys."""
    _integers(upper.size, itemsize, upper, lower, rule, out)


@kernel
def sort_keys(words: LongWords, items: Words, keys: LongWords) -> None:
    """32 bits from each word, and above them the item that they decide the place of."""
    for at in range(words.size):
        keys[at] = np.uint32(words[at] ^ (words[at] >> np.uint64(32))) | (np.uint64(items[at]) << np.uint64(SPARE_BIT))
