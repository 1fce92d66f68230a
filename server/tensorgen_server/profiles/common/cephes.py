"""The parts of the float32 logarithm of Cephes (Moshier) that torch and JAX compute in the same way."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen_server.compiler.vector import Vector

LOG = (
    7.0376836292e-2,
    -1.1514610310e-1,
    1.1676998740e-1,
    -1.2420140846e-1,
    1.4249322787e-1,
    -1.6668057665e-1,
    2.0000714765e-1,
    -2.4999993993e-1,
    3.3333331174e-1,
)
LN2_UPPER = 0.693359375
LN2_LOWER = -2.12194440e-4


def fused_polynomial(x: Vector, coefficients: Sequence[float | Vector]) -> Vector:
    """Evaluates a polynomial by Horner's rule with fused multiply-adds. The highest degree comes first."""
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.fma(x, coefficient)
    return total


def reduced(value: Vector) -> tuple[Vector, Vector]:
    """Returns x and e such that a positive normal value is (1 + x) * 2**e, with 1 + x between sqrt(1/2) and sqrt(2)."""
    bits = value.view(np.int32)
    fraction, exponent = ((bits & 0x7FFFFF) | 0x3F000000).view(np.float32), ((bits >> 23) - 126).to(np.float32)
    is_small = fraction < 0.70710678
    return (fraction - 1) + is_small.pick(fraction, 0), is_small.pick(exponent - 1, exponent)
