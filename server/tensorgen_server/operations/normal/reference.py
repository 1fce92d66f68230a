"""Normal in plain NumPy."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.philox import LOW
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.polynomials import POLYNOMIALS
from tensorgen_server.operations.common.reference import (
    U64,
    double_words,
    fraction,
    narrow,
    negative_log,
    polynomial,
    words,
)
from tensorgen_server.operations.normal.plan import Bell


def _quantile_ratio(product: Array, shift: int) -> Array:
    """Returns Q(w), where w = -log(product * 2**-shift)."""
    w = negative_log(product, shift)
    mantissa, exponent = np.frexp(w)
    y, piece = np.where(w < 8, w * 0.25 - 1, mantissa * 4 - 3), np.where(w < 8, 0, exponent - 3)
    return polynomial(y, np.array(POLYNOMIALS[w.dtype.name]["quantile"], w.dtype)[piece].T)


def standard_doubles(bits: U64, bell: Bell) -> Array:
    """Returns z in float64."""
    u = fraction(bits)
    product = (bell.below + u * bell.below_width) * (bell.above + fraction(~bits) * bell.above_width)
    z: Array = (bell.centre + u * bell.centre_width) * _quantile_ratio(product, bell.shift)
    return z


def elements(indices: U64, key: Key, bell: Bell, dtype: DType) -> Array:
    if bell.words == 1:
        word = words(key, indices, 1)[0]
        is_negative = word >= 2**31
        k = np.where(is_negative, word ^ LOW, word)
        x, rest = ((part.astype(np.float32) + 0.5) * np.float32(2.0**-31) for part in (k, k ^ 0x7FFFFFFF))
        z = x * _quantile_ratio(rest * (2 - rest), 0)
        values: Array = np.where(is_negative, -z, z) * np.float32(bell.std) + np.float32(bell.mean)
        return values.astype(dtype.dtype)
    z = standard_doubles(double_words(key, indices)[0], bell)
    with np.errstate(over="ignore"):
        values = z * bell.std + bell.mean
    values = np.where(values > bell.least, values, bell.least)
    values = np.where(values < bell.most, values, bell.most)
    return narrow(values, dtype)
