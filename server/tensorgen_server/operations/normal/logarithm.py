"""A logarithm on vectors that gives the same bits everywhere, as a maths library's does not."""

from __future__ import annotations

import numpy as np

from tensorgen_server.compiler.floats import polynomial
from tensorgen_server.compiler.vector import Operand, Vector
from tensorgen_server.operations.normal.polynomials import LN2, POLYNOMIALS, ROOT_HALF_BITS


def layout_of(value: Vector) -> tuple[type[np.signedinteger], int]:
    """The integer type as wide as a float vector, and the float's number of fraction bits."""
    return (np.int64, 52) if value.dtype == np.float64 else (np.int32, 23)


def negative_log(value: Vector, shift: Operand = 0) -> Vector:
    """-log(value * 2**-shift), for a positive normal float and an int32 shift."""
    integer, fraction_bits = layout_of(value)
    bits = value.view(integer)
    exponent = (bits - ROOT_HALF_BITS[value.dtype.itemsize]) >> fraction_bits
    f = (bits - (exponent << fraction_bits)).view(value.dtype) - 1
    powers = (exponent.to(np.int32).like(shift) - exponent.to(np.int32)).to(value.dtype)
    return powers * LN2 - f * polynomial(f, POLYNOMIALS[value.dtype.name]["log"])
