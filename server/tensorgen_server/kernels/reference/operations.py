"""The four operations."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.kernels.parameters import (
    FEISTEL_MULTIPLIERS,
    LN2,
    POLYNOMIALS,
    ROOT_HALF_BITS,
    SMALL_SHUFFLE,
    Bell,
    FloatGrid,
    Grid,
    IntegerRange,
    Key,
    Overlay,
    Segments,
)
from tensorgen_server.kernels.reference.bits import LOW, U64, double_words, multiply_high, unsigned, words


def _from_patterns(patterns: Array, dtype: DType) -> Array:
    return patterns.astype(f"u{dtype.itemsize}").view(dtype.dtype)


def linspace(indices: U64, _: Key, segments: Segments, dtype: DType) -> Array:
    table = segments.table.view(np.uint64)
    rows = table[np.searchsorted(table[:, 0], indices, side="right") - 1]
    first, whole, high, low, slope_whole, slope_high, slope_low, ties = rows.T
    steps = indices - first
    carry = multiply_high(steps, slope_low) + (steps * slope_low > ~low)
    partial = steps * slope_high + high
    fraction = partial + carry
    whole = whole + steps * slope_whole + multiply_high(steps, slope_high) + (partial < high) + (fraction < carry)
    return _from_patterns(np.where(fraction == 0, whole & ~ties, whole), dtype)


def uniform_floats(indices: U64, key: Key, grid: FloatGrid, dtype: DType) -> Array:
    bits = double_words(key, indices)[0] if dtype is DType.FLOAT64 else words(key, indices, 1)[0]
    points = multiply_high(bits, unsigned(grid.span)).astype(np.int64) + grid.base
    # Clearing the bits that the dtype has no room for rounds down, on either side of zero; the rest is exact.
    excess = np.frexp((np.abs(points) >> dtype.precision).astype(np.float64))[1]
    values: Array = np.ldexp((points >> excess << excess).astype(np.float64), grid.exponent)
    return values.astype(dtype.dtype)


def uniform_integers(indices: U64, key: Key, bounds: IntegerRange, dtype: DType) -> Array:
    *lower, upper = double_words(key, indices, bounds.words // 2)
    span = unsigned(bounds.span)
    offsets = multiply_high(upper, span) if span else upper
    if lower:
        offsets = offsets + (multiply_high(lower[0], span) > ~(upper * span))
    return _from_patterns(offsets + unsigned(bounds.base), dtype)


def small_shuffle(key: Key, n: int) -> Array:
    """The whole of a shuffle of up to SMALL_SHUFFLE items: each item in turn takes a random place."""
    items = np.arange(n, dtype=np.uint64)
    table = [0] * n
    for item, place in enumerate(multiply_high(double_words(key, items)[0], items + 1).tolist()):
        table[item] = table[place]
        table[place] = item
    return np.array(table, np.int64)


def round_keys(key: Key, grid: Grid) -> U64:
    """The first words of the stream."""
    return words(key, np.arange(grid.rounds, dtype=np.uint64), 1)[0]


def _feistel(cells: U64, keys: U64, grid: Grid) -> U64:
    moved, other = np.divmod(cells, np.uint64(grid.columns))
    side, other_side = np.uint64(grid.rows), np.uint64(grid.columns)
    for key in keys:
        mixed = (other ^ key) * FEISTEL_MULTIPLIERS[0] & LOW
        mixed = (mixed ^ mixed >> 15) * FEISTEL_MULTIPLIERS[1] & LOW
        moved, other = other, (moved + side - (mixed * side >> 32)) % side
        side, other_side = other_side, side
    permuted: U64 = moved * np.uint64(grid.columns) + other
    return permuted


def randperm(indices: U64, key: Key, grid: Grid, dtype: DType) -> Array:
    if grid.n <= SMALL_SHUFFLE:
        values = small_shuffle(key, grid.n)[indices]
    else:
        keys = round_keys(key, grid)
        values = _feistel(indices, keys, grid)
        while (outside := values >= np.uint64(grid.n)).any():
            values[outside] = _feistel(values[outside], keys, grid)
    return values.astype(dtype.dtype)


def _polynomial(x: Array, coefficients: Array) -> Array:
    total: Array = np.zeros_like(x)
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


def _quantile_ratio(product: Array, shift: int) -> Array:
    """Q(w), where w = -log(product * 2**-shift)."""
    kind: Any = product.dtype
    tables = {name: np.array(table, kind) for name, table in POLYNOMIALS[kind.name].items()}
    mantissa, exponent = np.frexp(product)
    is_small = mantissa < np.array(ROOT_HALF_BITS[kind.itemsize], f"u{kind.itemsize}").view(kind)
    f = np.where(is_small, mantissa * 2, mantissa) - 1
    w = (shift - exponent + is_small).astype(kind) * kind.type(LN2) - f * _polynomial(f, tables["log"])
    mantissa, exponent = np.frexp(w)
    y, piece = np.where(w < 8, w * 0.25 - 1, mantissa * 4 - 3), np.where(w < 8, 0, exponent - 3)
    return _polynomial(y, tables["quantile"][piece].T)


def _fraction(bits: U64) -> Array:
    return (bits >> 32).astype(np.float64) * 2.0**-32 + ((bits & LOW).astype(np.float64) + 0.5) * 2.0**-64


def normal(indices: U64, key: Key, bell: Bell, dtype: DType) -> Array:
    if bell.words == 1:
        word = words(key, indices, 1)[0]
        is_negative = word >= 2**31
        k = np.where(is_negative, word ^ LOW, word)
        x, rest = ((part.astype(np.float32) + 0.5) * np.float32(2.0**-31) for part in (k, k ^ 0x7FFFFFFF))
        z = x * _quantile_ratio(rest * (2 - rest), 0)
        values: Array = np.where(is_negative, -z, z) * np.float32(bell.std) + np.float32(bell.mean)
        return values.astype(dtype.dtype)
    bits = double_words(key, indices)[0]
    u = _fraction(bits)
    product = (bell.below + u * bell.below_width) * (bell.above + _fraction(~bits) * bell.above_width)
    z = (bell.centre + u * bell.centre_width) * _quantile_ratio(product, bell.shift)
    with np.errstate(over="ignore"):
        values = z * bell.std + bell.mean
    values = np.where(values > bell.least, values, bell.least)
    values = np.where(values < bell.most, values, bell.most)
    return values if dtype is DType.FLOAT64 else values.astype(np.float32).astype(dtype.dtype)


def overlay(indices: U64, diagonal: Overlay, out: Array) -> None:
    hit = (indices % np.uint64(diagonal.stride) == 0) & (indices <= np.uint64(diagonal.last))
    out.view(f"u{out.itemsize}")[hit] = unsigned(diagonal.pattern)
