"""Reduces a linspace to segments, so that correct rounding costs a kernel only integer additions.

Between two powers of two, floats are evenly spaced and their bit patterns are consecutive. So in that range the
correctly rounded pattern of element i is floor((a + i*b) / d) for integers a, b and d, except that exact ties go to the
even pattern.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace
from tensorgen.values.steps import Steps, finish
from tensorgen_server.compiler.types import Table
from tensorgen_server.operations.common.bounds import check_in_range
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.exact import binade_base, last_place, sign_bit

# Within both limits, the segments span at most about 30 binades, and are all computed in one step.
_QUICK_NUM = 2**14
_QUICK_BITS = 256

_SMALL_DENOMINATOR = 2**32
"""Every kernel's fractions are exact for a denominator of up to this, or of up to the number of elements."""


class Segment(NamedTuple):
    """A range of elements whose bit patterns are the floor of a linear function of the index.

    The function's value at the first index and its slope each have an integer part and two 64-bit words of fraction.
    """

    first: int
    whole: int
    high: int
    low: int
    slope_whole: int
    slope_high: int
    slope_low: int
    ties: int
    """1 if exact ties, which go to the even pattern, can occur."""


_WIDTH = len(Segment._fields)
_LINE_MASK = 2**192 - 1


class Segments(NamedTuple):
    """A linspace: a row for each `Segment`, and a last row whose first index is the number of elements."""

    table: Table


def inputs(recipe: Linspace) -> tuple[Hashable, ...]:
    return recipe.start, recipe.stop, recipe.num, recipe.endpoint, recipe.dtype


def reduce(start: Number, stop: Number, num: int, endpoint: bool, dtype: DType) -> Constants | Steps[Constants]:
    """Checks the endpoints, and builds the table of segments.

    There can be hundreds of segments, with numbers of thousands of bits. Each segment is then a separate step.
    """
    (start_top, start_bottom), (stop_top, stop_bottom) = start.as_integer_ratio(), stop.as_integer_ratio()
    scale, steps = max(start_bottom, stop_bottom), max(num - 1 if endpoint else num, 1)
    first, last = start_top * (scale // start_bottom), stop_top * (scale // stop_bottom)
    a, b, d = first * steps, last - first, scale * steps  # element i is (a + i*b) / d
    if dtype.is_float:
        check_in_range("start", start, dtype)
        check_in_range("stop", stop, dtype)
        segments = _float_rows(a, b, d, num, dtype)
    else:
        # Check the elements instead of the endpoints, so that 0 to 256 without its endpoint fits uint8.
        for field, end, element in (("start", start, a), ("stop", stop, a + max(num - 1, int(endpoint)) * b)):
            if not dtype.min <= element // d <= dtype.max:
                raise InvalidArgument.about(field, end, f"{dtype.min} to {dtype.max}, the range of {dtype}")
        segments = _line_rows(0, num, a, b, d, ties=False)
    is_quick = num <= _QUICK_NUM and max(a.bit_length(), b.bit_length(), d.bit_length()) <= _QUICK_BITS
    return finish(_table(segments, num)) if is_quick else _table(segments, num)


def _table(segments: Iterable[bytes], num: int) -> Steps[Constants]:
    rows = bytearray()
    for row in segments:
        rows += row
        yield
    table = np.frombuffer(rows + _row(num, 0, 0, 1, ties=False), ">i8").astype(np.int64).reshape(-1, _WIDTH)
    return Constants(Segments(table), table_bytes=table.nbytes)


def _float_rows(a: int, b: int, d: int, num: int, dtype: DType) -> Iterator[bytes]:
    """Yields the rows for each range of elements with the same sign and the same ulp."""
    twos = (d & -d).bit_length() - 1
    index = 0
    while index < num:
        value = a + index * b
        negative = value < 0
        size, growth = (-value, -b) if negative else (value, b)
        place = last_place(size, d, dtype)
        # From here on, values are in ulps: the magnitude is (size + j*growth) / unit, and stays within [bottom, top).
        # Powers of two cancel, so the unit of a float64 is not much larger than the number of steps.
        shift, unit = twos + place, d >> twos
        size, growth, unit = (size << -shift, growth << -shift, unit) if shift < 0 else (size, growth, unit << shift)
        top = unit << dtype.precision
        bottom = top >> 1 if place > dtype.tiny_exponent else int(negative)  # zero itself is positive
        count = num - index
        if growth:
            count = min(count, (top - 1 - size if growth > 0 else size - bottom) // abs(growth) + 1)
        base = binade_base(place, dtype) + (sign_bit(dtype) if negative else 0)
        yield from _line_rows(index, count, 2 * size + (2 * base + 1) * unit, 2 * growth, 2 * unit, ties=True)
        index += count


def _line_rows(index: int, count: int, a: int, b: int, d: int, ties: bool) -> Iterator[bytes]:
    """Yields rows that give floor((a + j*b) / d) for j < count, however large a, b and d are.

    Let p/q be the best approximation of the slope with q at most `count`. Then q times the line is j*p plus a drift
    that changes by less than 1 in total. So the floor of the drift takes at most two values, and for each of them the
    line can be replaced by (floor + j*p) / q. An exact tie needs an integer drift, which occurs either at every j or at
    no more than one.
    """
    if d <= _SMALL_DENOMINATOR:
        yield _row(index, a, b, d, ties)
        return
    p, q = _convergent(b, d, count)
    drift, slope, done = q * a, q * b - p * d, 0
    while done < count:
        level, rest = divmod(drift + done * slope, d)
        if slope == 0:
            length = count - done
        elif rest == 0:
            length = 1
        else:
            length = min(count - done, (d - 1 - rest if slope > 0 else rest - 1) // abs(slope) + 1)
        yield _row(index + done, level + done * p, p, q, ties and rest == 0)
        done += length


def _convergent(numerator: int, denominator: int, limit: int) -> tuple[int, int]:
    """Returns the last convergent of a continued fraction whose denominator is within the limit."""
    p, q, previous_p, previous_q = 1, 0, 0, 1
    while denominator:
        term, rest = divmod(numerator, denominator)
        if q and term * q + previous_q > limit:
            break
        p, q, previous_p, previous_q = term * p + previous_p, term * q + previous_q, p, q
        numerator, denominator = denominator, rest
    return p, q


def _row(index: int, a: int, b: int, d: int, ties: bool) -> bytes:
    """Returns the `Segment` of the line (a + j*b) / d, as big-endian words.

    The start and the slope are rounded up to 128 bits of fraction. Over under 2**63 steps the error stays below 2**-64,
    while a fraction that is not 0 is at least 2**-63 from an integer. So the floor is exact, and the first word of
    fraction is 0 exactly where the true fraction is.
    """
    start = -((-a << 128) // d) & _LINE_MASK
    slope = -((-b << 128) // d) & _LINE_MASK
    return (((index << 192 | start) << 192 | slope) << 64 | ties).to_bytes(8 * _WIDTH, "big")
