"""The inverse error function of Giles (2010) in float32, with every rounding where XLA has it on the CPU."""

from __future__ import annotations

import math

from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.cephes import LN2_LOWER, LN2_UPPER, LOG, fused_polynomial, reduced

_QUANTILE = (  # in the centre, and in the tails
    (2.81022636e-8, -0.000200214257),
    (3.43273939e-7, 0.000100950558),
    (-3.5233877e-6, 0.00134934322),
    (-4.39150654e-6, -0.00367342844),
    (0.00021858087, 0.00573950773),
    (-0.00125372503, -0.0076224613),
    (-0.00417768164, 0.00943887047),
    (0.246640727, 1.00167406),
    (1.50140941, 2.83297682),
)
_NEAR_ONE = (  # Cephes's numerator and denominator
    (4.5270000862445199635215e-5, 1),
    (0.49854102823193375972212, 15.062909083469192043167),
    (6.5787325942061044846969, 83.047565967967209469434),
    (29.911919328553073277375, 221.76239823732856465394),
    (60.949667980987787057556, 309.09872225312059774938),
    (57.112963590585538103336, 216.42788614495947685003),
    (20.039553499201281259648, 60.118660497603843919306),
)


def _log(value: Vector) -> Vector:
    x, exponent = reduced(value)
    square = x * x
    thirds = [fused_polynomial(x, LOG[first : first + 3]) for first in (0, 3, 6)]
    y = fused_polynomial(square * x, [*thirds, exponent * LN2_LOWER])
    return exponent.fma(LN2_UPPER, square.fma(-0.5, x) + y)


def _log1p(x: Vector) -> Vector:
    """For -1 < x <= 0."""
    square = x * x
    numerator, denominator = (fused_polynomial(x, terms) for terms in zip(*_NEAR_ONE, strict=True))
    near = x + square.fma(-0.5, (x * square) * (numerator / denominator))
    return (x > 1 - math.sqrt(2)).pick(near, _log(x + 1))


def erf_inverse(x: Vector) -> Vector:
    """For -1 < x < 1."""
    w = -_log1p(-(x * x))
    is_central = w < 5
    terms = [is_central.pick(w.like(central), outer) for central, outer in _QUANTILE]
    return fused_polynomial(is_central.pick(w - 2.5, w.sqrt() - 3), terms) * x
