"""Each framework's way from random words to a uniform float."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.kernels.arrays import Bytes, Doubles, LongWords, Words
from tensorgen_server.kernels.compiler.jit import kernel
from tensorgen_server.kernels.compiler.loops import Column, vector_loop
from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.floats import narrow, rounded, working_type

Bounds: TypeAlias = tuple[float, float, float, float]
"""The value at 0 and the distance to the value at 1, in the working type; then both bounds in the dtype itself."""


def _unpack(bounds: Sequence[Vector], dtype: DType) -> list[Vector]:
    return [bound.to(working_type(dtype)) for bound in bounds]


def _joined(upper: Vector, lower: Vector, lower_bits: int) -> Vector:
    """The 53-bit fraction whose digits are in two uint32 vectors."""
    return upper.to(np.float64) * 2.0 ** (lower_bits - 53) + lower.to(np.float64) * 2.0**-53


def store_excluding_high(u: Vector, bounds: Sequence[Vector], dtype: DType, out: Column) -> None:
    """Torch's rule on either device: a value that rounds to `high` becomes `low`."""
    start, span, low, high = _unpack(bounds, dtype)
    value = u.fma(span, start)
    out.store(narrow(rounded(value, dtype).equals(high).pick(low, value), dtype))


@vector_loop(lanes=8)
def _torch_doubles(words: Column, bounds: Sequence[Vector], out: Column) -> None:
    upper, lower = words.load_fields(2)
    store_excluding_high(_joined(upper & 0x1FFFFF, lower, 32), bounds, DType.FLOAT64, out)


@kernel
def torch_doubles(words: Words, bounds: Bounds, _: int, count: int, out: Bytes) -> None:
    """float64, from two words each. The narrower floats are in twisters.py."""
    _torch_doubles(count, words, bounds, out)


@vector_loop(lanes=8, variants=FLOATS)
def _torch_cuda(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    word = words.load()
    if dtype is DType.FLOAT64:
        u = (word >> 32 ^ (word & 0xFFFFFFFF) << 21).to(np.float64) * 2.0**-53 + 2.0**-54
    else:
        u = word.to(np.uint32).to(np.float32) * 2.0**-32 + 2.0**-33
    store_excluding_high(u, bounds, dtype, out)


@kernel
def torch_cuda(words: LongWords, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """From one word each, or for float64 from a pair."""
    _torch_cuda(count, dtype, words, bounds, out)


@vector_loop(lanes=8, variants=FLOATS)
def _paddle(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    start, span, _, _ = _unpack(bounds, dtype)
    word = words.load()
    if dtype is DType.FLOAT64:
        u = (word.to(np.float64) * 2.0**-64).min(1 - 2.0**-53)
    else:
        # The conversion must round once. Folding the lowest 11 bits into one makes the step to float64 exact.
        folded = (word >> 53).equals(0).pick(word, (word | (word & 0x7FF) + 0x7FF) & ~0x7FF)
        u = (folded.to(np.float64).to(np.float32) * 2.0**-64).min(1 - 2.0**-24)
    out.store(narrow(u * span + start, dtype))


@kernel
def paddle(words: LongWords, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """From one 64-bit word each."""
    _paddle(count, dtype, words, bounds, out)


@vector_loop(lanes=16, variants=FLOATS)
def _jax(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    start, span, _, _ = _unpack(bounds, dtype)
    if dtype is DType.FLOAT64:
        u = (words.load() >> 12 | 0x3FF << 52).view(np.float64) - 1
    else:
        (y, x), digits = words.load_fields(2, np.uint32), dtype.precision - 1
        used = 8 if dtype is DType.BFLOAT16 else 8 * dtype.itemsize
        u = (((x ^ y) & 2**used - 1) >> used - digits).view(np.int32).to(np.float32) * 2.0**-digits
    value = u.fma(span, start) if dtype.itemsize > 2 else rounded(rounded(u * span, dtype) + start, dtype)
    out.store(narrow(value.max(start), dtype))


@kernel
def jax(words: LongWords, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """From Threefry's pair of words."""
    _jax(count, dtype, words, bounds, out)


@vector_loop(lanes=8)
def _numpy_legacy(words: Column, bounds: Sequence[Vector], out: Column) -> None:
    upper, lower = words.load_fields(2)
    out.store(_joined(upper >> 5, lower >> 6, 26) * bounds[1] + bounds[0])


@kernel
def numpy_legacy(words: Words, bounds: Bounds, _: int, count: int, out: Bytes) -> None:
    """float64, from two words each."""
    _numpy_legacy(count, words, bounds, out)


@vector_loop(lanes=8)
def _stretch(values: Column, start: Vector, span: Vector) -> None:
    values.store(values.load() * span + start)


@kernel
def stretch(values: Doubles, start: float, span: float) -> None:
    """From [0, 1) to other bounds, in place and unfused."""
    _stretch(values.size, values, start, span)
