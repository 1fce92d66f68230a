"""log, erf and the inverse of erf (Giles, 2010) in float32, rounded as XLA rounds them on the CPU."""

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
_ERF_NUMERATOR = 0.00022905065, 0.003408291, 0.050955694, 0.18520832, 1.1283791
_ERF_DENOMINATOR = -1.1791603e-07, 2.3547966e-05, 0.0010179626, 0.01407047, 0.11098505, 0.49746925, 1
_ERF_IS_ONE = 3.7439211627767994


def erf(x: Vector) -> Vector:
    """Returns erf(x) as JAX computes it for a scalar. For an array, JAX's result reaches 1 at a slightly larger x."""
    ratio = x * fused_polynomial(x * x, _ERF_NUMERATOR) / fused_polynomial(x * x, _ERF_DENOMINATOR)
    return (abs(x) >= _ERF_IS_ONE).pick((x < 0).pick(x.like(-1), 1), ratio)


def log(value: Vector) -> Vector:
    """Returns the logarithm of a positive normal float."""
    x, exponent = reduced(value)
    square = x * x
    thirds = [fused_polynomial(x, LOG[first : first + 3]) for first in (0, 3, 6)]
    y = fused_polynomial(square * x, [*thirds, exponent * LN2_LOWER])
    return exponent.fma(LN2_UPPER, square.fma(-0.5, x) + y)


def log1p(x: Vector) -> Vector:
    """Returns log(1 + x), for -1 < x <= 0."""
    square = x * x
    numerator, denominator = (fused_polynomial(x, terms) for terms in zip(*_NEAR_ONE, strict=True))
    near = x + square.fma(-0.5, (x * square) * (numerator / denominator))
    return (x > 1 - math.sqrt(2)).pick(near, log(x + 1))


def erf_inverse(x: Vector) -> Vector:
    """Returns the inverse error function, for -1 < x < 1."""
    w = -log1p(-(x * x))
    is_central = w < 5
    terms = [is_central.pick(w.like(central), outer) for central, outer in _QUANTILE]
    return fused_polynomial(is_central.pick(w - 2.5, w.sqrt() - 3), terms) * x
