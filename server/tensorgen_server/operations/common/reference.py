"""Code that the references share: Philox4x32-10, each element's words, log and exp, and the overlay.

A reference maps flat indices to elements in plain NumPy. It is written to be read, and to be the oracle that the tuned
kernels are compared with, so the two share only constants.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.philox import INCREMENTS, LOW, MULTIPLIERS, ROUNDS
from tensorgen_server.operations.common.constants import MAX_ATTEMPTS, LocationScale, Overlay
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.polynomials import (
    EXP_SERIES,
    LN2,
    LN2_LOWER,
    LN2_UPPER,
    LOG2_E,
    POLYNOMIALS,
    ROOT_HALF_BITS,
)

U64: TypeAlias = NDArray[Any]
"""An array of uint64. It is typed loosely, because NumPy's stubs treat uint64 times a Python int as signed."""


def unsigned(value: int) -> np.uint64:
    """Returns the low 64 bits of an integer."""
    return np.uint64(value % 2**64)


def philox(counter: Sequence[U64], key: Sequence[int]) -> U64:
    """Returns four rows of 32-bit output words, for four rows of counter words and two key words."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(ROUNDS):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ k0, q & LOW, (p >> 32) ^ d ^ k1, p & LOW
        k0, k1 = (k0 + INCREMENTS[0]) & LOW, (k1 + INCREMENTS[1]) & LOW
    return np.stack((a, b, c, d))


def words(key: Key, indices: U64, each: int) -> list[U64]:
    """Returns words `each * i` to `each * i + each - 1` of the stream, for every index i."""
    block, place = np.divmod(indices, 4 // each)
    output = philox((block & LOW, block >> 32, np.full_like(block, key[2]), np.full_like(block, key[3])), key[:2])
    return [output[place.astype(np.intp) * each + word, np.arange(indices.size)] for word in range(each)]


def double_words(key: Key, indices: U64, each: int = 1) -> list[U64]:
    """Returns pairs of words as 64-bit numbers. The first word of a pair is the lower half."""
    halves = words(key, indices, 2 * each)
    return [low | (high << 32) for low, high in zip(halves[::2], halves[1::2], strict=True)]


def first_accepted(
    key: Key, indices: U64, attempt: Callable[[U64, U64], tuple[Array, Array]], fallback: float, first: int = 0
) -> tuple[Array, Array]:
    """Returns the value and margin of each element's first attempt whose margin is above 0."""
    values, margins = np.full(indices.size, fallback), np.zeros(indices.size)
    pending = np.arange(indices.size)
    for number in range(first, first + MAX_ATTEMPTS):
        if not pending.size:
            break
        value, margin = attempt(*double_words((key[0], key[1], key[2] ^ number, key[3]), indices[pending], 2))
        is_accepted = margin > 0
        values[pending[is_accepted]] = value[is_accepted]
        margins[pending[is_accepted]] = margin[is_accepted]
        pending = pending[~is_accepted]
    return values, margins


def polynomial(x: Array, coefficients: Array) -> Array:
    """Evaluates a polynomial by Horner's rule. The lowest degree comes first."""
    total: Array = np.zeros_like(x)
    for coefficient in coefficients[::-1]:
        total = total * x + coefficient
    return total


def negative_log(value: Array, shift: int = 0, less_one: Array | None = None) -> Array:
    """Returns -log(value * 2**-shift). Near 1 it uses `less_one`, if that is given."""
    kind: Any = value.dtype
    mantissa, exponent = np.frexp(value)
    is_small = mantissa < np.array(ROOT_HALF_BITS[kind.itemsize], f"u{kind.itemsize}").view(kind)
    f = np.where(is_small, mantissa * 2, mantissa) - 1
    if less_one is not None:
        f = np.where(abs(less_one) < 0.25, less_one, f)
    series = polynomial(f, np.array(POLYNOMIALS[kind.name]["log"], kind))
    result: Array = (shift - exponent + is_small).astype(kind) * kind.type(LN2) - f * series
    return result


def exp(x: Array) -> Array:
    """Returns e**x, for float64 values that are not above 0."""
    x = np.maximum(x, -1000)
    power = np.floor(x * LOG2_E + 0.5)
    rest = (x - power * LN2_UPPER) - power * LN2_LOWER
    result: Array = np.ldexp(polynomial(rest, np.array(EXP_SERIES)), power.astype(np.int32) + 600) * 2.0**-600
    return result


def fraction(bits: Array) -> Array:
    """Returns (bits + 1/2) / 2**width: in float32 for uint32, and in float64 for uint64."""
    if bits.dtype == np.uint32:
        return (bits.astype(np.float32) + 0.5) * np.float32(2.0**-32)
    return (bits >> 32).astype(np.float64) * 2.0**-32 + ((bits & LOW).astype(np.float64) + 0.5) * 2.0**-64


def standard_exponential(bits: Array) -> Array:
    """Returns -log(u)."""
    return negative_log(fraction(bits), less_one=-fraction(~bits))


def narrow(values: Array, dtype: DType) -> Array:
    """Rounds floats to a dtype. For a 16-bit dtype, it rounds to float32 first."""
    return values if dtype is DType.FLOAT64 else values.astype(np.float32).astype(dtype.dtype)


def moved_and_scaled(
    standard: Callable[[Array], Array], indices: U64, key: Key, line: LocationScale, dtype: DType
) -> Array:
    """Returns the elements of a distribution whose standard value is a function of an element's bits."""
    bits = double_words(key, indices)[0] if dtype is DType.FLOAT64 else words(key, indices, 1)[0].astype(np.uint32)
    z = standard(bits)
    loc, scale, least = map(z.dtype.type, line)
    return narrow(np.maximum(z * scale + loc, least), dtype)


def multiply_high(left: U64, right: Any) -> U64:
    """Returns the upper 64 bits of a 128-bit product."""
    left_high, left_low = np.divmod(left, np.uint64(2**32))
    right_high, right_low = np.divmod(right, np.uint64(2**32))
    middle = left_high * right_low + ((left_low * right_low) >> 32)
    other_middle = left_low * right_high + (middle & LOW)
    product: U64 = left_high * right_high + (middle >> 32) + (other_middle >> 32)
    return product


def from_patterns(patterns: Array, dtype: DType) -> Array:
    """Returns the elements that have these bit patterns."""
    return patterns.astype(f"u{dtype.itemsize}").view(dtype.dtype)


def overlay(indices: U64, diagonal: Overlay, out: Array) -> None:
    """Sets the elements that lie on a diagonal."""
    hit = (indices % np.uint64(diagonal.stride) == 0) & (indices <= np.uint64(diagonal.last))
    out.view(f"u{out.itemsize}")[hit] = unsigned(diagonal.pattern)
