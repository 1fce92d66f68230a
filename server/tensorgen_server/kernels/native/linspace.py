"""Evenly spaced values: within a segment, bit patterns are the whole part of a fixed-point line."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.kernels.arrays import Bytes, Integers
from tensorgen_server.kernels.compiler.jit import helper, kernel, multiply_high, scratch
from tensorgen_server.kernels.compiler.loops import Column, vector_loop
from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.parameters import Key, Segments
from tensorgen_server.kernels.philox import LOW
from tensorgen_server.kernels.walk import TILE, find_runs


@vector_loop(lanes=8, variants=(1, 2, 4, 8))
def _line(itemsize: int, value: Sequence[Vector], slope: Sequence[Vector], ties: Vector, out: Column) -> None:
    step = out.places().view(np.uint64) & LOW
    limbs = [step.like(0)]  # the fraction, 32 bits at a time from the lowest, each with its carry above
    for start, rise in zip(value[:0:-1], slope[:0:-1], strict=True):
        limbs.append(step * (rise & LOW) + (start & LOW) + (limbs[-1] >> 32))
        limbs.append(step * (rise >> 32) + (start >> 32) + (limbs[-1] >> 32))
    narrow = np.uint64 if itemsize == 8 else np.uint32
    whole = step.to(narrow) * slope[0].to(narrow) + value[0].to(narrow) + (limbs[-1] >> 32).to(narrow)
    is_tie = ((limbs[-1] | limbs[-2]).to(np.uint32)).equals(0)
    out.store((whole & ~is_tie.pick(ties.to(narrow), 0)).to(f"u{itemsize}"))


@helper
def _value_at(row: Integers, index: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The line's whole part and two words of fraction."""
    steps, one, zero = np.uint64(index - row[0]), np.uint64(1), np.uint64(0)
    low = steps * np.uint64(row[6]) + np.uint64(row[3])
    carry = multiply_high(steps, row[6]) + (one if low < np.uint64(row[3]) else zero)
    partial = steps * np.uint64(row[5]) + np.uint64(row[2])
    high = partial + carry
    whole = steps * np.uint64(row[4]) + np.uint64(row[1]) + multiply_high(steps, row[5])
    return whole + (one if partial < np.uint64(row[2]) else zero) + (one if high < carry else zero), high, low


@helper
def _find_segment(table: Integers, index: int) -> int:
    low, high = 0, table.shape[0] - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table[middle, 0] <= index else (low, middle)
    return low


@kernel
def linspace(walk: Integers, position: int, _: Key, segments: Segments, __: int, itemsize: int, out: Bytes) -> None:
    starts, lengths, table = scratch(TILE, np.int64), scratch(TILE, np.int64), segments.table
    size, at, segment = out.size // itemsize, 0, 0
    for done in range(0, size, TILE):
        for run in range(find_runs(walk, position + done, min(TILE, size - done), starts, lengths)):
            index, end = starts[run], starts[run] + lengths[run]
            while index < end:
                if not table[segment, 0] <= index < table[segment + 1, 0]:
                    segment = _find_segment(table, index)
                row, count = table[segment], min(end, table[segment + 1, 0]) - index
                slope = np.uint64(row[4]), np.uint64(row[5]), np.uint64(row[6])
                _line(count, itemsize, _value_at(row, index), slope, row[7], out[at * itemsize :])
                index, at = index + count, at + count
