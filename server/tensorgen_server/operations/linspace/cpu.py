"""Evenly spaced values: within a segment, bit patterns are the whole part of a fixed-point line."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.bits.philox import LOW
from tensorgen_server.compiler.jit import helper, kernel, multiply_high, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, find_runs
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.linspace.plan import Segment, Segments

_FIRST = Segment._fields.index("first")

_SHORT_FRACTION = 64 - (TILE - 1).bit_length()
"""Bits of fraction that leave room, in one word, for what a tile's steps carry."""
_UNSURE_BITS = TILE.bit_length()
_LONGEST_SHORT = 2 ** (_SHORT_FRACTION - _UNSURE_BITS)


def _store_patterns(itemsize: int, whole: Vector, is_tie: Vector, ties: Vector, out: Column) -> None:
    out.store(is_tie.pick(whole & ~ties.to(whole.dtype), whole).to(f"u{itemsize}"))


@vector_loop(lanes=lanes_of(2, 4), variants=(1, 2, 4, 8))
def _short_line(itemsize: int, value: Sequence[Vector], slope: Sequence[Vector], ties: Vector, out: Column) -> None:
    """`_line` for at most _LONGEST_SHORT elements, whose true fractions are multiples of no less than its inverse.

    Rounded up to _SHORT_FRACTION bits, a tile's fractions are too great by less than that. So the floor is exact, and
    the bits above the unsure ones are 0 exactly where the true fraction is.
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
def _value_at(line: Segment, index: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The line's whole part and two words of fraction."""
    steps, one, zero = np.uint64(index - line.first), np.uint64(1), np.uint64(0)
    low = steps * np.uint64(line.slope_low) + np.uint64(line.low)
    carry = multiply_high(steps, line.slope_low) + (one if low < np.uint64(line.low) else zero)
    partial = steps * np.uint64(line.slope_high) + np.uint64(line.high)
    high = partial + carry
    whole = steps * np.uint64(line.slope_whole) + np.uint64(line.whole) + multiply_high(steps, line.slope_high)
    return whole + (one if partial < np.uint64(line.high) else zero) + (one if high < carry else zero), high, low


@helper
def _find_segment(table: Integers, index: int) -> int:
    low, high = 0, table.shape[0] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table[middle, _FIRST] <= index else (low, middle)
    return low


@kernel
def linspace(walk: Integers, position: int, _: Key, segments: Segments, __: int, itemsize: int, out: Bytes) -> None:
    starts, lengths, table = scratch(TILE, np.int64), scratch(TILE, np.int64), segments.table
    size, at, segment = out.size // itemsize, 0, 0
    for done in range(0, size, TILE):
        for run in range(find_runs(walk, position + done, min(TILE, size - done), starts, lengths)):
            index, end = starts[run], starts[run] + lengths[run]
            while index < end:
                if not table[segment, _FIRST] <= index < table[segment + 1, _FIRST]:
                    segment = _find_segment(table, index)
                line, count = _segment(table[segment]), min(end, table[segment + 1, _FIRST]) - index
                slope = np.uint64(line.slope_whole), np.uint64(line.slope_high), np.uint64(line.slope_low)
                value, target = _value_at(line, index), out[at * itemsize :]
                if table[-1, _FIRST] <= _LONGEST_SHORT:
                    _short_line(count, itemsize, value, slope, line.ties, target)
                else:
                    _line(count, itemsize, value, slope, line.ties, target)
                index, at = index + count, at + count


KERNELS = {Segments: CpuKernel(linspace, grain=2**19)}
