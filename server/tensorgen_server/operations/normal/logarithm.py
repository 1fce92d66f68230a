"""A logarithm on vectors that gives the same bits everywhere, as a maths library's does not."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.floats import polynomial, small_to_double
from tensorgen_server.compiler.vector import Operand, Vector
from tensorgen_server.operations.normal.polynomials import LN2, POLYNOMIALS, ROOT_HALF_BITS


def negative_log(value: Vector, shift: Operand = 0) -> Vector:
    """-log(value * 2**-shift), for a positive normal float and a whole shift of the same type."""
    size, layout = value.dtype.itemsize, np.finfo(value.dtype)
    root_half, bias = ROOT_HALF_BITS[size], layout.maxexp - 1
    moved = value.view(f"u{size}") + ((bias << layout.nmant) - root_half)
    f = ((moved & ((1 << layout.nmant) - 1)) + root_half).view(value.dtype) - 1
    biased = moved >> layout.nmant
    exponent = small_to_double(biased) if size == 8 else biased.view(np.int32).to(np.float32)
    return (shift + bias - exponent) * LN2 - f * polynomial(f, POLYNOMIALS[value.dtype.name]["log"])
