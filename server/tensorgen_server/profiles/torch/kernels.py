"""The kernels that turn random words into PyTorch's uniform values and swap partners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.positions import WINDOW_BYTES
from tensorgen_server.bits.philox import LOW
from tensorgen_server.bits.twisters import ROOM, STRETCH, copy_bytes, next_words, places_in
from tensorgen_server.compiler.floats import NARROW_FLOATS, narrow, rounded
from tensorgen_server.compiler.jit import kernel, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.uniform import Bounds, fraction_of, unpack


def _store_excluding_high(u: Vector, bounds: Sequence[Vector], dtype: DType, out: Column) -> None:
    """Scales and stores `u`. A value that rounds to `high` becomes `low`, as in torch on both the CPU and CUDA."""
    start, span, low, high = unpack(bounds, dtype)
    value = u.fma(span, start)
    out.store(narrow(rounded(value, dtype).equals(high).pick(low, value), dtype))


@vector_loop(lanes=16, variants=NARROW_FLOATS)
def _narrow_floats(dtype: DType, line: Sequence[Column], bounds: Sequence[Vector], out: Column) -> None:
    u = (next_words(4, line).view(np.int32) & 0xFFFFFF).to(np.float32) * 2.0**-24
    _store_excluding_high(u, bounds, dtype, out)


@kernel
def narrow_floats(window: Bytes, bounds: Bounds, dtype: int, itemsize: int, out: Bytes) -> None:
    """Writes torch's uniform floats of up to 32 bits.

    One loop both draws and converts the words, so that memory stalls overlap the arithmetic.
    """
    line, size = scratch(ROOM, np.uint8), out.size // itemsize
    places = places_in(line, 4)
    copy_bytes(WINDOW_BYTES, window, line)
    for done in range(0, size, STRETCH // 4):
        count = min(STRETCH // 4, size - done)
        _narrow_floats(count, dtype, places, bounds, out[done * itemsize :])
        copy_bytes(WINDOW_BYTES, line[4 * count :], line)
    copy_bytes(WINDOW_BYTES, line, window)


def long_fraction(first: Vector, second: Vector) -> Vector:
    """Returns the CPU's float64 on [0, 1), from two successive words."""
    return fraction_of(first & 0x1FFFFF, second, 32)


@vector_loop(lanes=8)
def _doubles(words: Column, bounds: Sequence[Vector], out: Column) -> None:
    _store_excluding_high(long_fraction(*words.load_fields(2)), bounds, DType.FLOAT64, out)


@kernel
def doubles(words: Words, bounds: Bounds, _: int, count: int, out: Bytes) -> None:
    """Writes uniform float64 values, from two words each."""
    _doubles(count, words, bounds, out)


@vector_loop(lanes=16, variants=FLOATS)
def _cuda_floats(dtype: DType, words: Column, bounds: Sequence[Vector], out: Column) -> None:
    if dtype is DType.FLOAT64:
        pair = words.load(np.uint64)
        u = ((pair & LOW) ^ ((pair >> 32) << 21)).to(np.float64).exact_times_plus(2.0**-53, 2.0**-54)
    else:
        u = words.load().to(np.float32).exact_times_plus(2.0**-32, 2.0**-33)
    _store_excluding_high(u, bounds, dtype, out)


@kernel
def cuda_floats(words: Words, bounds: Bounds, dtype: int, count: int, out: Bytes) -> None:
    """Writes CUDA's uniform floats, from one word each, or from two for float64."""
    _cuda_floats(count, dtype, words, bounds, out)


class Remainders(NamedTuple):
    """The constants of `randint`, whose element is `least + bits % span`. A span of 0 stands for 2**64."""

    least: int
    span: int
    reciprocal: int
    """The maximum value of the random bits, divided by the span."""


@vector_loop(lanes=16, variants=(1, 2, 4, 8))
def _remainders(itemsize: int, words: Column, rule: Any, out: Column) -> None:
    _, rest = words.load().divided(rule.span.to(np.uint32), rule.reciprocal.to(np.uint32))
    out.store(rest.to(f"i{itemsize}") + rule.least.to(f"i{itemsize}"))


@vector_loop(lanes=16, variants=(4, 8))
def _wide_remainders(itemsize: int, words: Column, rule: Any, out: Column) -> None:
    _, rest = words.load(np.uint64).rotate_left(32).divided(rule.span.to(np.uint64), rule.reciprocal.to(np.uint64))
    out.store(rest.to(f"i{itemsize}") + rule.least.to(f"i{itemsize}"))


@kernel
def integers(words: Words, rule: Remainders, itemsize: int, out: Bytes) -> None:
    """Writes the integers of `randint`, from one or two words each. Of two words, the first is the upper half."""
    count = out.size // itemsize
    if words.size == count:
        _remainders(count, itemsize, words, rule, out)
    else:
        _wide_remainders(count, itemsize, words, rule, out)


@vector_loop(lanes=8)
def _partners(words: Column, position: Vector, n: Vector, out: Column) -> None:
    """Writes `position + word % (n - position)` for consecutive positions.

    It divides in float64, because SIMD has no integer division. No quotient of 32-bit numbers rounds up to an integer
    in float64.
    """
    here = out.ramp(position.to(np.int32))
    word, choices = words.load().to(np.float64), (n.to(np.int32) - here).to(np.float64)
    out.store(here + (word - (word / choices).floor() * choices).to(np.int32))


@kernel
def narrow_partners(words: Words, position: int, n: int, partners: Words) -> int:
    """Writes the swap partners from `position` up, and returns how many. Each is at or after its position."""
    _partners(words.size, words, position, n, partners)
    return words.size


@kernel
def wide_partners(words: Words, position: int, _: int, partners: Words) -> int:
    """Writes the swap partners from `position` up, and returns how many.

    Each takes two words, and is at or before its position.
    """
    for step in range(words.size // 2):
        bits = (np.uint64(words[2 * step]) << np.uint64(32)) | np.uint64(words[2 * step + 1])
        partners[step] = bits % np.uint64(position + step + 1)
    return words.size // 2
