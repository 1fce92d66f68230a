"""Vectorized log and exp. Unlike those of a maths library, they give the same bits on every platform."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.floats import polynomial, small_to_double
from tensorgen_server.compiler.vector import Operand, Vector
from tensorgen_server.operations.common.polynomials import (
    EXP_SERIES,
    LN2,
    LN2_LOWER,
    LN2_UPPER,
    LOG2_E,
    POLYNOMIALS,
    ROOT_HALF_BITS,
)


def negative_log(value: Vector, shift: Operand = 0, less_one: Vector | None = None) -> Vector:
    """Returns -log(value * 2**-shift), for a positive normal float and an integer-valued shift of the same type.

    `less_one` is `value - 1` at full precision, which keeps a result near 0 accurate.
    """
    size, layout = value.dtype.itemsize, np.finfo(value.dtype)
    root_half, bias = ROOT_HALF_BITS[size], layout.maxexp - 1
    moved = value.view(f"u{size}") + ((bias << layout.nmant) - root_half)
    f = ((moved & ((1 << layout.nmant) - 1)) + root_half).view(value.dtype) - 1
    if less_one is not None:
        f = (abs(less_one) < 0.25).pick(less_one, f)
    biased = moved >> layout.nmant
    exponent = small_to_double(biased) if size == 8 else biased.view(np.int32).to(np.float32)
    return (shift + bias - exponent) * LN2 - f * polynomial(f, POLYNOMIALS[value.dtype.name]["log"])


def exp(x: Vector) -> Vector:
    """Returns e**x, for a float64 that is not above 0."""
    x = x.max(-1000)
    power = (x * LOG2_E + 0.5).floor()
    rest = (x - power * LN2_UPPER) - power * LN2_LOWER
    # 2**power may be too small for a float, so it is applied as two factors. Only the second rounds.
    factor = ((power + (2.0**52 + 1023 + 600)).view(np.uint64) << 52).view(np.float64)
    return polynomial(rest, EXP_SERIES) * factor * 2.0**-600


def fractions(bits: Vector) -> tuple[Vector, Vector]:
    """Returns u = (bits + 1/2) / 2**width and 1 - u, both at full precision, as floats of the same width."""
    if bits.dtype == np.uint32:
        u, rest = (part.to(np.float32).exact_times_plus(2.0**-32, 2.0**-33) for part in (bits, ~bits))
        return u, rest
    # Each half of u fits exactly in the mantissa of a double, so their sum rounds only once.
    upper = ((bits >> 32) | (0x413 << 52)).view(np.float64) - 2.0**20
    lower = ((bits & 0xFFFFFFFF) | (0x3F3 << 52)).view(np.float64) - (2.0**-12 - 2.0**-65)
    return upper + lower, (1 - upper) - lower


def standard_exponential(bits: Vector) -> Vector:
    """Returns -log(u) for random uint32 or uint64 lanes. It is never 0."""
    u, rest = fractions(bits)
    return negative_log(u, less_one=-rest)
