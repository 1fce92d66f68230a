"""Uniform floats and integers, compiled for the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import float_below, narrow_below
from tensorgen_server.compiler.jit import helper, kernel, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import PHILOX_LANES, lanes_of
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, contiguous_start
from tensorgen_server.operations.common.words import WORDS, block_halves, tile_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.uniform.plan import FloatGrid, IntegerRange


def _round_down(point: Vector, exponent: Vector, dtype: DType) -> Vector:
    """Returns the bits of the largest value not above `point * 2**exponent`. It computes with no subnormal floats."""
    integer, working = (np.int64, DType.FLOAT64) if dtype is DType.FLOAT64 else (np.int32, DType.FLOAT32)
    width, fraction_bits, dropped = 8 * working.itemsize, dtype.precision - 1, working.precision - dtype.precision
    exponent = exponent.to(integer)
    negative = point >> (width - 1)  # all ones or none
    magnitude = float_below(point).view(integer) & ((1 << (width - 1)) - 1)
    rebias = exponent + (working.tiny_exponent + dropped - dtype.tiny_exponent)
    normal = ((magnitude + (negative & ((1 << dropped) - 1))) >> dropped) + (rebias << fraction_bits)
    # Below the smallest normal value, a bit pattern simply counts multiples of the smallest subnormal.
    shift, size = (exponent - dtype.tiny_exponent).min(fraction_bits), (point ^ negative) - negative
    pattern = (size < (size.like(1 << fraction_bits) >> shift)).pick(size << shift, normal)
    return (pattern | (negative & (1 << (8 * dtype.itemsize - 1)))).to(f"i{dtype.itemsize}")


def _points(bits: Vector, grid: Any, shift: Vector | None) -> Vector:
    """Maps random uint32 or uint64 lanes to the grid's integers. A power-of-two span, as for [0, 1), uses a shift."""
    signed = f"i{bits.dtype.itemsize}"
    if shift is not None:
        offset = bits >> shift.spread(bits)
    elif bits.dtype == np.uint64:
        offset = bits.multiply_high(grid.span.view(np.uint64))
    else:
        offset = bits.scaled((grid.span >> 32).spread(bits), grid.span.spread(bits))
    point: Vector = offset.view(signed) + grid.base.spread(offset.view(signed))
    return point


def _plain_round_down(point: Vector, exponent: Vector, dtype: DType) -> Vector:
    """Computes `_round_down` in far fewer instructions. The grid's step must be a normal float of the working type."""
    below = float_below(point)
    layout = np.finfo(below.dtype)
    step = ((exponent.spread(point) + layout.maxexp - 1) << layout.nmant).view(below.dtype)
    return narrow_below(below * step, dtype)


def _bits(dtype: DType, words: Column) -> Vector:
    return words.load(np.uint64 if dtype is DType.FLOAT64 else np.uint32)


@vector_loop(lanes=16, variants=FLOATS)
def _tiny_floats(dtype: DType, words: Column, grid: Any, out: Column) -> None:
    out.store(_round_down(_points(_bits(dtype, words), grid, None), grid.exponent, dtype))


@vector_loop(lanes=lanes_of(2, 4), variants=FLOATS)
def _scaled_floats(dtype: DType, words: Column, grid: Any, out: Column) -> None:
    out.store(_plain_round_down(_points(_bits(dtype, words), grid, None), grid.exponent, dtype))


@vector_loop(lanes=lanes_of(2, 4), variants=FLOATS)
def _shifted_floats(dtype: DType, words: Column, grid: Any, shift: Vector, out: Column) -> None:
    out.store(_plain_round_down(_points(_bits(dtype, words), grid, shift), grid.exponent, dtype))


@vector_loop(lanes=PHILOX_LANES, variants=(0, 1))
def _single_blocks(is_shift: int, first: Vector, key: Sequence[Vector], grid: Any, shift: Vector, out: Column) -> None:
    """Computes four floats from each counter, entirely in registers. The counters must share their upper half."""
    halves = block_halves(out.ramp(first), first >> 32, key)
    points = (_points(half.view(np.uint32), grid, shift if is_shift else None) for half in halves)
    out.store(*(_plain_round_down(point, grid.exponent, DType.FLOAT32).view(np.uint64) for point in points))


@helper
def _is_whole_blocks(start: int, index: int, count: int, each: int) -> bool:
    """Returns whether a tile is consecutive blocks of `each` elements, whose counters share their upper half."""
    is_aligned = start >= 0 and index % each == 0 and count == TILE
    return is_aligned and (index // each) >> 32 == ((index + count) // each) >> 32


@kernel
def floats(walk: Integers, position: int, key: Key, grid: FloatGrid, dtype: int, itemsize: int, out: Bytes) -> None:
    words, size, shift = scratch(WORDS, np.uint32), out.size // itemsize, 0
    for candidate in range(1, 4):
        if grid.span == (1 << (64 - candidate)):
            shift = candidate
    is_plain, start = grid.exponent >= (-1022 if itemsize == 8 else -126), contiguous_start(walk)
    for done in range(0, size, TILE):
        count, target, index = min(TILE, size - done), out[done * itemsize :], start + position + done
        if itemsize == 4 and is_plain and _is_whole_blocks(start, index, count, 4):
            _single_blocks(TILE // 4, min(shift, 1), index // 4, key, grid, shift, target)
            continue
        tile = words[tile_words(walk, position + done, count, key, 2 if itemsize == 8 else 1, words) :]
        if not is_plain:
            _tiny_floats(count, dtype, tile, grid, target)
        elif shift:
            _shifted_floats(count, dtype, tile, grid, shift, target)
        else:
            _scaled_floats(count, dtype, tile, grid, target)


def _integer(bits: Vector, bounds: Any, itemsize: int) -> Vector:
    """Maps 64 random bits to an integer, for a span under 2**32."""
    offset = bits.multiply_high_narrow(bounds.span.view(np.uint64))
    integer: Vector = offset.view(np.int64) + bounds.base
    return integer.to(f"i{itemsize}")


@vector_loop(lanes=16, variants=(1, 2, 4, 8))
def _integers(itemsize: int, words: Column, bounds: Any, out: Column) -> None:
    out.store(_integer(words.load(np.uint64), bounds, itemsize))


@vector_loop(lanes=PHILOX_LANES, variants=(1, 2, 4, 8))
def _integer_blocks(itemsize: int, first: Vector, key: Sequence[Vector], bounds: Any, out: Column) -> None:
    """Computes two integers from each counter, in the same way as `_single_blocks`."""
    out.store(*(_integer(half, bounds, itemsize) for half in block_halves(out.ramp(first), first >> 32, key)))


@vector_loop(lanes=16, variants=(4, 8))
def _word_integers(itemsize: int, words: Column, bounds: Any, out: Column) -> None:
    """Writes integers for a span of exactly 2**32."""
    out.store(((words.load(np.uint64) >> 32).view(np.int64) + bounds.base).to(f"i{itemsize}"))


@vector_loop(lanes=8)
def _wide_integers(words: Column, bounds: Any, out: Column) -> None:
    """Writes integers for a span above 2**32, from 128 random bits each."""
    (lower, upper), span = words.load_fields(2, np.uint64), bounds.span.view(np.uint64)
    carry = lower.multiply_high(span) > ~(upper * span)
    offset = span.equals(0).pick(upper, upper.multiply_high(span) + carry.to(np.uint64))
    out.store(offset.view(np.int64) + bounds.base)


@kernel
def integers(walk: Integers, position: int, key: Key, bounds: IntegerRange, _: int, itemsize: int, out: Bytes) -> None:
    words, size, start = scratch(WORDS, np.uint32), out.size // itemsize, contiguous_start(walk)
    for done in range(0, size, TILE):
        count, target, index = min(TILE, size - done), out[done * itemsize :], start + position + done
        if 0 < bounds.span < 2**32 and _is_whole_blocks(start, index, count, 2):
            _integer_blocks(TILE // 2, itemsize, index // 2, key, bounds, target)
            continue
        tile = words[tile_words(walk, position + done, count, key, bounds.words, words) :]
        if bounds.span == 2**32:
            _word_integers(count, itemsize, tile, bounds, target)
        elif bounds.words == 2:
            _integers(count, itemsize, tile, bounds, target)
        else:
            _wide_integers(count, tile, bounds, target)


KERNELS = {FloatGrid: CpuKernel(floats, grain=2**19), IntegerRange: CpuKernel(integers, grain=2**19)}
