"""The kernels for NumPy's linspace, and for turning random words into its values and swap partners."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.bits import twisters
from tensorgen_server.bits.twisters import STRETCH
from tensorgen_server.compiler.jit import helper, kernel, multiply_high, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Doubles, Integers, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.uniform import fraction_of


@vector_loop(lanes=8)
def _legacy_uniform(words: Column, start: Vector, span: Vector, out: Column) -> None:
    upper, lower = words.load_fields(2)
    out.store(fraction_of(upper >> 5, lower >> 6, 26) * span + start)


@kernel
def legacy_uniform(window: Bytes, start: float, span: float, out: Doubles) -> None:
    """Writes RandomState's uniform floats. Each takes two words, which stay in the L1 cache."""
    words = scratch(STRETCH, np.uint8).view(np.uint32)
    for done in range(0, out.size, STRETCH // 8):
        count = min(STRETCH // 8, out.size - done)
        twisters.write_words(window, words.itemsize, words[: 2 * count].view(np.uint8))
        _legacy_uniform(count, words, start, span, out[done:])


@vector_loop(lanes=8)
def _stretch(values: Column, start: Vector, span: Vector) -> None:
    values.store(values.load() * span + start)


@kernel
def stretch(values: Doubles, start: float, span: float) -> None:
    """Replaces each value with `value * span + start`, without a fused multiply-add."""
    _stretch(values.size, values, start, span)


@vector_loop(lanes=8)
def _linspace(indices: Column, end_point: Vector, line: Sequence[Vector], out: Column) -> None:
    index, (start, stop, divisor, factor) = indices.load(), line
    # AVX2 converts unsigned lanes to doubles quickly, but not signed ones.
    out.store(index.equals(end_point).pick(stop, index.view(np.uint64).to(np.float64) / divisor * factor + start))


@kernel
def linspace(indices: Integers, end_point: int, line: tuple[float, float, float, float], out: Doubles) -> None:
    """Writes the elements of `line`, which is (start, stop, divisor, factor), without a fused multiply-add.

    The element at the index `end_point` is exactly `stop`.
    """
    _linspace(indices.size, indices, end_point, line, out)


@kernel
def partners(words: Words, position: int, _: int, out: Words) -> int:
    """Writes the swap partners from `position` down, stopping at position 0. Returns how many it found.

    A partner is a masked word. One that is above its position is rejected.
    """
    mask, here, used = 0xFFFFFFFF, position, 0
    while here and used < words.size:
        while here <= (mask >> 1):
            mask >>= 1
        run = words[used : used + here - (mask >> 1)]  # short enough that the mask cannot change
        for word in run:
            out[np.uint64(position - here)] = word & mask
            here -= (word & mask) <= here
        used += run.size
    return position - here


@kernel
def polar_pairs(fractions: Doubles, out: Doubles) -> int:
    """Writes two of RandomState's normal values for each pair of fractions inside the unit circle. Returns how many."""
    found = 0
    for at in range(0, fractions.size, 2):
        x, y = 2 * fractions[at] - 1, 2 * fractions[at + 1] - 1
        out[found], out[found + 1] = y, x
        found += 2 * (0 < x * x + y * y < 1)
    for at in range(0, found, 2):
        square = out[at + 1] * out[at + 1] + out[at] * out[at]
        factor = math.sqrt(-2 * math.log(square) / square)
        out[at] *= factor
        out[at + 1] *= factor
    return found


class Bounded(NamedTuple):
    """The rule that rejects a draw of `width` bits, or maps it to an integer from `least` to `least + most`."""

    least: int
    most: int
    width: int
    mask: int
    """If not 0, the draw is masked, and rejected if it is then above `most`."""
    threshold: int
    """Without a mask, Lemire's method rejects a draw if the lower half of its product with the span is below this."""


@helper
def _accepted(draws: Array, rule: Bounded, out: Array) -> int:
    least, most, mask = np.uint64(rule.least), np.uint64(rule.most), np.uint64(rule.mask)
    threshold, span, width, found = np.uint64(rule.threshold), most + np.uint64(1), np.uint64(rule.width), np.uint64(0)
    if mask:
        for draw in draws:
            out[found] = least + (draw & mask)
            found += np.uint64((draw & mask) <= most)
    elif draws.itemsize == 8:
        for draw in draws:
            out[found] = least + multiply_high(draw, span)
            found += np.uint64(draw * span >= threshold)
    else:
        for draw in draws:
            out[found] = least + (draw * span >> width)
            found += np.uint64(draws.dtype.type(draw * span) >= threshold)
    return int(found)


@kernel
def integers(draws: Bytes, rule: Bounded, itemsize: int, out: Bytes) -> int:
    """Writes an integer for each accepted draw, and returns how many. `out` must have room for every draw."""
    if itemsize == 1:
        return _accepted(draws, rule, out)
    if itemsize == 2:
        return _accepted(draws.view(np.uint16), rule, out.view(np.uint16))
    if itemsize == 4:
        return _accepted(draws.view(np.uint32), rule, out.view(np.uint32))
    if rule.width == 32:
        return _accepted(draws.view(np.uint32), rule, out.view(np.uint64))
    return _accepted(draws.view(np.uint64), rule, out.view(np.uint64))


@kernel
def keep_new(drawn: Integers, weights: Doubles, out: Integers) -> int:
    """Writes the indices whose weight is still nonzero, and sets those weights to 0. Returns how many."""
    found = 0
    for index in drawn:
        if weights[index]:
            out[found], weights[index] = index, 0
            found += 1
    return found
