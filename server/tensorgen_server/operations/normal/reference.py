"""Normal in plain NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    LOW,
    U64,
    double_words,
    words,
)
from tensorgen_server.operations.normal.plan import Bell
from tensorgen_server.operations.normal.polynomials import LN2, POLYNOMIALS, ROOT_HALF_BITS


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


def elements(indices: U64, key: Key, bell: Bell, dtype: DType) -> Array:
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
