"""Evenly spaced values. Within a segment, the bit patterns are the integer part of a fixed-point linear function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tensorgen_server.bits.philox import LOW
from tensorgen_server.compiler.jit import helper, kernel, multiply_high, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, find_runs, run_shape
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.linspace.plan import Segment, Segments

_Fixed: TypeAlias = tuple[np.uint64, np.uint64, np.uint64]
"""A fixed-point number: an integer part and two 64-bit words of fraction."""

_FIRST = Segment._fields.index("first")

_SHORT_FRACTION = 64 - (TILE - 1).bit_length()
"""The number of fraction bits that leaves room in one word for the carries of a tile's steps."""
_UNSURE_BITS = TILE.bit_length()
_MAX_SHORT_LINE = 2 ** (_SHORT_FRACTION - _UNSURE_BITS)


def _store_patterns(itemsize: int, whole: Vector, is_tie: Vector, ties: Vector, out: Column) -> None:
    out.store(is_tie.pick(whole & ~ties.to(whole.dtype), whole).to(f"u{itemsize}"))


@vector_loop(lanes=lanes_of(2, 4), variants=(1, 2, 4, 8))
def _short_line(itemsize: int, value: Sequence[Vector], slope: Sequence[Vector], ties: Vector, out: Column) -> None:
    """Computes the same as `_line`, but faster, for a linspace of at most _MAX_SHORT_LINE elements.

    The true fractions are then multiples of a unit of at least 1 / _MAX_SHORT_LINE. Rounding up to _SHORT_FRACTION bits
    adds less than that across a tile. So the floor is exact, and the bits above the low _UNSURE_BITS are 0 exactly
    where the true fraction is.
    """
    narrow = np.uint64 if itemsize == 8 else np.uint32
    fraction = out.ramp(*((line[1] >> (64 - _SHORT_FRACTION)) + 1 for line in (value, slope)))
    whole = out.ramp(value[0].to(narrow), slope[0].to(narrow)) + (fraction >> _SHORT_FRACTION).to(narrow)
    _store_patterns(itemsize, whole, (fraction & (2**_SHORT_FRACTION - 2**_UNSURE_BITS)).equals(0), ties, out)


@vector_loop(lanes=8, variants=(1, 2, 4, 8))
def _line(itemsize: int, value: Sequence[Vector], slope: Sequence[Vector], ties: Vector, out: Column) -> None:
    step = out.ramp(value[0].like(0)) & LOW
    limbs = [step.like(0)]  # the fraction, 32 bits at a time from the lowest, each with its carry above
    for start, rise in zip(value[:0:-1], slope[:0:-1], strict=True):
        limbs.append(step * (rise & LOW) + (start & LOW) + (limbs[-1] >> 32))
        limbs.append(step * (rise >> 32) + (start >> 32) + (limbs[-1] >> 32))
    narrow = np.uint64 if itemsize == 8 else np.uint32
    whole = step.to(narrow) * slope[0].to(narrow) + value[0].to(narrow) + (limbs[-1] >> 32).to(narrow)
    _store_patterns(itemsize, whole, (limbs[-1] | limbs[-2]).to(np.uint32).equals(0), ties, out)


@helper
def _segment(row: Integers) -> Segment:
    return Segment(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])


@helper
def _fixed(whole: int, high: int, low: int) -> _Fixed:
    return np.uint64(whole), np.uint64(high), np.uint64(low)


@helper
def _advanced(start: _Fixed, slope: _Fixed, count: int) -> _Fixed:
    """Returns `start + count * slope`, for a count that is not negative."""
    steps = np.uint64(count)
    low = steps * slope[2] + start[2]
    carry = multiply_high(steps, slope[2]) + np.uint64(low < start[2])
    partial = steps * slope[1] + start[1]
    high = partial + carry
    whole = steps * slope[0] + start[0] + multiply_high(steps, slope[1])
    return whole + np.uint64(partial < start[1]) + np.uint64(high < carry), high, low


@helper
def _times(slope: _Fixed, factor: int) -> _Fixed:
    zero = np.uint64(0)
    if factor < 0:
        slope = _advanced((~slope[0], ~slope[1], ~slope[2]), (zero, zero, np.uint64(1)), 1)
    return _advanced((zero, zero, zero), slope, abs(factor))


@helper
def _find_segment(table: Integers, index: int) -> int:
    low, high = 0, table.shape[0] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table[middle, _FIRST] <= index else (low, middle)
    return low


@kernel
def linspace(walk: Integers, position: int, key: Key, segments: Segments, code: int, itemsize: int, out: Bytes) -> None:
    starts, lengths, table = scratch(TILE, np.int64), scratch(TILE, np.int64), segments.table
    size, at, segment = out.size // itemsize, 0, 0
    _, step = run_shape(walk)
    for done in range(0, size, TILE):
        for run in range(find_runs(walk, position + done, min(TILE, size - done), starts, lengths)):
            index, end = starts[run], at + lengths[run]
            while at < end:
                if not table[segment, _FIRST] <= index < table[segment + 1, _FIRST]:
                    segment = _find_segment(table, index)
                line = _segment(table[segment])
                room = table[segment + 1, _FIRST] - 1 - index if step > 0 else index - line.first
                count = min(end - at, room // abs(step) + 1)
                slope = _fixed(line.slope_whole, line.slope_high, line.slope_low)
                value = _advanced(_fixed(line.whole, line.high, line.low), slope, index - line.first)
                if table[-1, _FIRST] <= _MAX_SHORT_LINE:
                    _short_line(count, itemsize, value, _times(slope, step), line.ties, out[at * itemsize :])
                else:
                    _line(count, itemsize, value, _times(slope, step), line.ties, out[at * itemsize :])
                index, at = index + count * step, at + count


KERNELS = {Segments: CpuKernel(linspace, grain=2**19)}
