"""The kernels that turn random words into JAX's uniform floats, functions of those floats, and integers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.bits.threefry import threefry_loop
from tensorgen_server.compiler.floats import NARROW_FLOATS, narrow, rounded
from tensorgen_server.compiler.jit import kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Doubles, Integers, LongWords, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.cursors.sorting import SPARE_BIT
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.profiles.common.uniform import Bounds, unpack
from tensorgen_server.profiles.jax import functions, functions_0_12_1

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
    """Writes a uniform float for each index. It overwrites the indices with Threefry's output."""
    threefry_loop(indices.size, indices, key, indices)
    _uniform(indices.size, dtype, indices, bounds, out)


def _to_infinity_at_one(erf_inverse: Callable[[Vector], Vector], x: Vector) -> Vector:
    return (abs(x) >= 1).pick(x * math.inf, erf_inverse(x))


_FUNCTIONS: tuple[Callable[[Vector], Vector], ...] = (
    lambda u: _to_infinity_at_one(functions.erf_inverse, u),
    lambda u: -functions.log1p(-u),
    lambda u: -functions.log(u),
    lambda u: _to_infinity_at_one(functions_0_12_1.erf_inverse, u),
    lambda u: abs(functions_0_12_1.log(1 - u)),
    lambda u: -functions_0_12_1.log(u),
)


class Functions(NamedTuple):
    """The indices in `_FUNCTIONS` of the functions of one version of JAX."""

    erf_inverse: int
    exponential: int
    negative_log: int


FUNCTIONS_BEFORE_0_12_1 = Functions(0, 1, 2)
FUNCTIONS_0_12_1 = Functions(3, 4, 5)

_LANES = lanes_of(2, 4)


class Transform(NamedTuple):
    """An element is `clip(factor * f(u), least, most) * scale + loc`, with each step rounded to the dtype."""

    function: int
    scale: float
    loc: float
    """Use -0.0 to add nothing."""
    repeats: int = 1
    """How many times f is applied."""
    factor: float = 1.0
    least: float = -math.inf
    most: float = math.inf


@vector_loop(lanes=_LANES, variants=NARROW_FLOATS)
def _fractions(dtype: DType, words: Column, bounds: Sequence[Vector], values: Column) -> None:
    values.store(_uniform_value(dtype, words, bounds))


@vector_loop(lanes=_LANES, variants=range(len(_FUNCTIONS)))
def _apply(function: int, values: Column) -> None:
    values.store(_FUNCTIONS[function](values.load()))


@vector_loop(lanes=_LANES, variants=NARROW_FLOATS)
def _round(dtype: DType, values: Column) -> None:
    values.store(rounded(values.load(), dtype))


@vector_loop(lanes=_LANES, variants=NARROW_FLOATS)
def _finish(dtype: DType, values: Column, rule: Any, out: Column) -> None:
    factor, least, most, scale, loc = unpack((rule.factor, rule.least, rule.most, rule.scale, rule.loc), dtype)
    value = rounded(values.load() * factor, dtype).max(least).min(most)
    out.store(narrow(rounded(value * scale, dtype) + loc, dtype))


@kernel
def transformed(
    indices: Integers, key: Key, bounds: Bounds, rule: Transform, dtype: int, itemsize: int, out: Bytes
) -> None:
    """Writes a function of each uniform value, in a dtype of up to 32 bits."""
    words, values = scratch(TILE, np.uint64), scratch(TILE, np.float32)
    for done in range(0, indices.size, TILE):
        count = min(TILE, indices.size - done)
        threefry_loop(count, indices[done:], key, words)
        _fractions(whole_vectors(count, _LANES), dtype, words, bounds, values)
        for _ in range(rule.repeats):
            _apply(whole_vectors(count, _LANES), rule.function, values)
            _round(whole_vectors(count, _LANES), dtype, values)
        _finish(count, dtype, values, rule, out[done * itemsize :])


@vector_loop(lanes=2)
def _erf(values: Column) -> None:
    values.store(functions.erf(values.load().to(np.float32)).to(np.float64))


@kernel
def erf(values: Doubles) -> None:
    """Replaces each value with its error function in float32."""
    _erf(values.size, values)


class Remainders(NamedTuple):
    """The constants of `randint`.

    Its arithmetic wraps at 32 bits, or at 64 for int64. A span of 0 is the full range.
    """

    least: int
    span: int
    reciprocal: int
    """The maximum value of the random bits, divided by the span."""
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
    """Writes the integers of `randint`, from the random words of two keys."""
    _integers(upper.size, itemsize, upper, lower, rule, out)


@kernel
def sort_keys(words: LongWords, items: Words, keys: LongWords) -> None:
    """Packs a 32-bit sort key from each word, with its item in the bits above."""
    for at in range(words.size):
        keys[at] = np.uint32(words[at] ^ (words[at] >> np.uint64(32))) | (np.uint64(items[at]) << np.uint64(SPARE_BIT))
