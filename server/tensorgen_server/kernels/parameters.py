"""The constants that a native recipe boils down to. Every backend computes from these; docs/streams.md defines them.

64-bit fields that are unsigned by nature are held as their two's complement, so that each has one type in Numba.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tensorgen_server.kernels.arrays import Table

Key: TypeAlias = tuple[int, int, int, int]
"""Philox's two key words, then the two upper words of its counter."""

PHILOX_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
PHILOX_INCREMENTS = 0x9E3779B9, 0xBB67AE85
PHILOX_ROUNDS = 10

FEISTEL_MULTIPLIERS = 0x21F0AAAD, 0x735A2D97
SMALL_SHUFFLE = 4096
"""Up to this n a shuffle is Fisher-Yates, since a Feistel network mixes a small grid too slowly."""

POLYNOMIALS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("polynomials.json").read_text())
"""For float32 and float64: `log`, and the pieces of `quantile`. Lowest degree first."""

LN2 = 0.6931471805599453
ROOT_HALF_BITS = {4: 0x3F3504F3, 8: 0x3FE6A09E667F3BCD}
"""The square root of one half, by the size of the float."""


def signed(value: int) -> int:
    """The low 64 bits, as a signed number."""
    return (value + 2**63) % 2**64 - 2**63


class Segments(NamedTuple):
    """A linspace: stretches in which an element's bit pattern is the floor of a linear function of its index.

    A row holds the first index; the function's value there and its slope, each as a whole part and two 64-bit words
    of fraction; and 1 if exact ties, which go to the even pattern, can occur. A last row holds the number of elements.
    """

    table: Table


class FloatGrid(NamedTuple):
    """Uniform floats: the integer `base + floor(bits * span / 2**64)`, times `2**exponent`, rounded down."""

    base: int
    span: int
    exponent: int


class IntegerRange(NamedTuple):
    """Uniform integers: `base + floor(u * span)`, for a fraction u of `words` 32-bit words. A span of 0 is 2**64."""

    base: int
    span: int
    words: int


class Grid(NamedTuple):
    """A shuffle of n items, as a Feistel network on a grid of at least n cells."""

    n: int
    rows: int
    columns: int
    rounds: int


class Bell(NamedTuple):
    """Normal values, `mean + std * z` clamped to [least, most], where z is the quantile of a fraction u.

    With one word per element, u is used as it is, in float32. With two, in float64: the shares of the distribution
    below and above z are `below + u * below_width` and `above + (1 - u) * above_width`, whose product is scaled up
    by `2**shift`, and their difference is `centre + u * centre_width`.
    """

    mean: float
    std: float
    least: float
    most: float
    below: float
    below_width: float
    above: float
    above_width: float
    centre: float
    centre_width: float
    shift: int
    words: int


class Overlay(NamedTuple):
    """The flat indices that are multiples of `stride`, up to `last`, hold this bit pattern."""

    stride: int
    last: int
    pattern: int


Parameters: TypeAlias = Segments | FloatGrid | IntegerRange | Grid | Bell
